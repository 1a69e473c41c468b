"""Detection of JSON formats, and the parsers of MMOCR's and PPOCRLabel's annotations and of predictions."""

import re
from collections.abc import Iterator
from typing import Any

from nask_core.annotations.formats.coco import parse_coco, parse_image_line, parse_textocr
from nask_core.annotations.formats.label_studio import is_label_studio, parse_label_studio
from nask_core.annotations.formats.labelme import parse_labelme
from nask_core.annotations.formats.rows import iterate_lines, unquote_field
from nask_core.annotations.schema import (
    Annotation,
    ImageAnnotations,
    get_text,
    parse_flag,
    to_annotation,
    to_points,
    to_posix_path,
    to_regions,
    to_size,
)
from nask_core.annotations.text_keys import TextKey, find_text_key
from nask_core.errors import InputError
from nask_core.io.text_parsing import get_field, parse_json
from nask_core.results.record import PageRecord

PPOCR_LINE = re.compile(r'([^\t]+)\t+("?\[.*)')
PPOCR_IGNORE_TEXT = '*'  # in addition to ###
# Formats that are recognized but not parsed, by a top-level key that identifies each.
UNSUPPORTED_FORMATS = {
    '_via_img_metadata': 'VGG Image Annotator',
    'form': 'FUNSD',
    'objects': 'Supervisely',
    'items': 'Datumaro',
}


def parse_json_annotations(record: Any) -> list[ImageAnnotations]:
    """Return the annotations of each image in the JSON value `record`, whose top-level keys identify its format."""
    keys = record.keys() if isinstance(record, dict) else set()
    if 'data_list' in keys:
        return list(_parse_mmocr(record))
    if is_label_studio(record):
        return list(parse_label_studio(record))
    if 'imgs' in keys:
        return list(parse_textocr(record))
    if 'annotations' in keys:
        return [parse_image_line(record)] if 'file_name' in keys else list(parse_coco(record))
    if 'shapes' in keys:
        return [parse_labelme(record)]
    if 'polygons' in keys or 'det_polygons' in keys:
        return [_parse_predictions(record)]
    if format_name := next((name for key, name in UNSUPPORTED_FORMATS.items() if key in keys), None):
        raise InputError(f'{format_name} JSON is not supported; export or convert it to COCO')
    raise InputError('unknown JSON format; expected MMOCR, COCO, TextOCR, LabelMe, Label Studio or predictions')


def has_json_lines(text: str) -> bool:
    """Return whether the first line of `text` annotates a whole image, as in PPOCRLabel's and MMOCR 0.x's files."""
    first_line, next_character = re.match(r'\s*([^\r\n]*)\s*(.?)', text).groups()  # type: ignore[union-attr]
    if first_line.startswith('{'):  # a single line is a JSON document, whatever it contains
        return first_line.rstrip().endswith('}') and next_character not in ('', ',', ']', '}')
    return bool(re.match(r'[^\t]+\t+"?\[\s*[{\]]', first_line))


def parse_json_lines(text: str) -> Iterator[ImageAnnotations]:
    """Yield one image's annotations for each line of `text`, in PPOCRLabel's or MMOCR 0.x's format."""
    for line_number, line in iterate_lines(text):
        try:
            match = None if line.startswith('{') else PPOCR_LINE.fullmatch(line)
            if match:
                yield _parse_ppocr_line(unquote_field(match[1]), unquote_field(match[2]))
            else:
                yield parse_image_line(parse_json(line))
        except InputError as error:
            raise InputError(f'line {line_number}: {error}') from error


def _parse_ppocr_line(image_path: str, regions_json: str) -> ImageAnnotations:
    annotations = []
    for region in get_field({'regions': parse_json(regions_json)}, 'regions', list):
        text = get_field(region, 'transcription', default=None)
        is_ignored = parse_flag(region.get('difficult')) or text == PPOCR_IGNORE_TEXT
        annotations.append(to_annotation(to_points(get_field(region, 'points')), text, is_ignored))
    return ImageAnnotations('ppocrlabel', to_regions(annotations), to_posix_path(image_path), upright=True)


def _parse_mmocr(record: dict[str, Any]) -> Iterator[ImageAnnotations]:
    images = get_field(record, 'data_list', list)
    instances = (instance for image in images for instance in get_field(image, 'instances', list))
    text_key = find_text_key((instance for instance in instances if isinstance(instance, dict)), ('polygon', 'bbox'))
    for image in images:
        annotations = (_parse_mmocr_instance(instance, text_key) for instance in image['instances'])
        path, size = to_posix_path(get_field(image, 'img_path', str)), to_size(image.get('width'), image.get('height'))
        yield ImageAnnotations('mmocr', to_regions(annotations), path, size, warning=text_key.warning)


def _parse_mmocr_instance(instance: Any, text_key: TextKey) -> Annotation:
    points = to_points(get_field(instance, 'polygon'))
    text = instance.get('text') or get_text(text_key.add_text(instance))
    return to_annotation(
        points, instance.get('text') if text is None else text, instance.get('ignore'), instance.get('score', 1)
    )


def _parse_predictions(record: dict[str, Any]) -> ImageAnnotations:
    page = PageRecord.from_json(record)
    annotations = [to_annotation(points, text, False, score) for points, text, score in page.iterate_regions()]
    annotations += [to_annotation(points, None, True) for points in page.parse_ignored_polygons()]
    size = to_size(record.get('width'), record.get('height'))
    # This package's predictions state a size and are upright; MMOCR's state none.
    return ImageAnnotations(
        'predictions',
        to_regions(annotations),
        size=size,
        upright=size is not None,
        orientation=page.source.orientation if page.source else None,
    )
