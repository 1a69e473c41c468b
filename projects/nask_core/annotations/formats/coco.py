"""COCO's JSON, with CVAT's and ABCNet's extensions, TextOCR's JSON, and MMOCR 0.x's JSON lines."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from nask_core.annotations.schema import (
    Annotation,
    ImageAnnotations,
    box_to_polygon,
    build_annotation,
    parse_flag,
    to_points,
    to_posix_path,
    to_regions,
    to_size,
)
from nask_core.annotations.shape_conversion import (
    beziers_to_polygon,
    merge_rings,
    rotate_polygon,
    run_lengths_to_polygon,
)
from nask_core.annotations.text_keys import TextKey, find_text_key
from nask_core.errors import InputError
from nask_core.io.text_parsing import get_field, to_number

# ABCNet's `rec` indexes printable ASCII from the space, followed by these two tokens.
UNKNOWN_TOKEN_ID, PADDING_TOKEN_ID = 95, 96
TEXTOCR_IGNORE_TEXT = '.'  # illegible, or not in English
GEOMETRY_KEYS = 'segmentation', 'bbox', 'area', 'bezier_pts', 'polys'


def parse_coco(record: dict[str, Any]) -> Iterator[ImageAnnotations]:
    """Yield the annotations of each image in the COCO `record`."""
    images, entries = get_field(record, 'images', list), get_field(record, 'annotations', list)
    class_names = {
        str(get_field(category, 'id')): category.get('name') for category in get_field(record, 'categories', list, [])
    }
    annotations_by_id: dict[str, list[Annotation]] = {str(get_field(image, 'id')): [] for image in images}
    if len(annotations_by_id) != len(images):
        raise InputError("two entries of 'images' have the same id")
    # CVAT marks every mask as a crowd. In COCO itself, crowds are the few masks among polygons.
    has_only_masks = all(isinstance(get_field(entry, 'segmentation', default=None), dict) for entry in entries)
    token_ids = (token_id for entry in entries for token_id in get_field(entry, 'rec', list, []))
    is_ascii = all(type(token_id) is int and 0 <= token_id <= PADDING_TOKEN_ID for token_id in token_ids)
    text_key = _find_text_key(entries)
    for entry in entries:
        if (image_id := str(get_field(entry, 'image_id'))) not in annotations_by_id:
            raise InputError(f"an annotation has image_id {image_id!r:.40}, which is not in 'images'")
        annotation = _parse_annotation(entry, text_key, class_names.get(str(entry.get('category_id'))), has_only_masks)
        annotations_by_id[image_id].append(
            _add_decoded_text(annotation, entry['rec']) if is_ascii and entry.get('rec') else annotation
        )
    format_name = 'coco-bezier' if any(entry.get('bezier_pts') for entry in entries) else 'coco'
    for image in images:
        yield _build_image_annotations(format_name, image, annotations_by_id[str(image['id'])], text_key)


def parse_textocr(record: dict[str, Any]) -> Iterator[ImageAnnotations]:
    """Yield the annotations of each image in the TextOCR `record`, which indexes COCO's two lists by id."""
    if 'anns' not in record:  # its test set, whose labels are not public
        return
    id_lists = get_field(record, 'imgToAnns', dict, {})
    ordered_ids = (str(entry_id) for image_id in id_lists for entry_id in get_field(id_lists, image_id, list))
    entries, ranks = [], {entry_id: rank for rank, entry_id in enumerate(ordered_ids)}
    for _, entry in sorted(get_field(record, 'anns', dict).items(), key=lambda item: ranks.get(item[0], len(ranks))):
        if get_field(entry, 'legibility', default=None) is not None:
            raise InputError('COCO-Text JSON is not supported; export or convert it to COCO')
        is_ignored = entry.get('utf8_string') == TEXTOCR_IGNORE_TEXT
        entries.append({**entry, 'segmentation': entry.get('points'), 'ignore': is_ignored})
    for annotations in parse_coco({'images': [*get_field(record, 'imgs', dict).values()], 'annotations': entries}):
        yield replace(annotations, format='textocr')


def parse_image_line(record: Any) -> ImageAnnotations:
    """Return the annotations in `record`, one line of MMOCR 0.x's format."""
    entries = get_field(record, 'annotations', list)
    text_key = _find_text_key(entries)
    annotations = [_parse_annotation(entry, text_key, None) for entry in entries]
    return _build_image_annotations('mmocr-lines', record, annotations, text_key)


def _build_image_annotations(
    format_name: str, image: dict[str, Any], annotations: list[Annotation], text_key: TextKey
) -> ImageAnnotations:
    size = to_size(image.get('width'), image.get('height'))
    path = to_posix_path(get_field(image, 'file_name', str))
    return ImageAnnotations(format_name, to_regions(annotations), path, size, warning=text_key.warning)


def _merge_attributes(entry: Any) -> dict[str, Any]:
    """Return the fields of the annotation `entry`, with CVAT's `attributes` among them."""
    fields = {**get_field(entry, 'attributes', dict, {}), **entry}
    fields.pop('attributes', None)
    return fields


def _find_text_key(entries: list[Any]) -> TextKey:
    return find_text_key(map(_merge_attributes, entries), GEOMETRY_KEYS)


def _parse_annotation(entry: Any, text_key: TextKey, class_name: Any, has_only_masks: bool = False) -> Annotation:
    fields = _merge_attributes(entry)
    annotation = build_annotation(_parse_polygon(fields), text_key.add_text(fields), class_name)
    is_cvat_mask = isinstance(fields.get('segmentation'), dict) and (has_only_masks or 'attributes' in entry)
    return annotation._replace(ignored=annotation.ignored or (parse_flag(fields.get('iscrowd')) and not is_cvat_mask))


def _add_decoded_text(annotation: Annotation, token_ids: list[int]) -> Annotation:
    """Return `annotation` with the text that ABCNet's `token_ids` encode, unless it already has a text."""
    text = ''.join(
        '\N{REPLACEMENT CHARACTER}' if token_id == UNKNOWN_TOKEN_ID else chr(32 + token_id)
        for token_id in token_ids
        if token_id != PADDING_TOKEN_ID
    )
    if annotation.text:
        return annotation
    return annotation._replace(text=text or None, ignored=annotation.ignored or text == '###')


def _parse_polygon(fields: dict[str, Any]) -> np.ndarray:
    segmentation = fields.get('segmentation')
    if fields.get('bezier_pts'):
        return beziers_to_polygon(to_points(fields['bezier_pts']))
    if isinstance(segmentation, dict):
        counts, size = get_field(segmentation, 'counts'), get_field(segmentation, 'size', list)
        if len(size) != 2 or not isinstance(counts, list | str):
            raise InputError("a mask's 'counts' must be a list or a string, and its 'size' two numbers")
        run_lengths = _decode_run_lengths(counts) if isinstance(counts, str) else counts
        return run_lengths_to_polygon(run_lengths, size[1], size[0])[::-1, ::-1]  # COCO's runs are column-major
    if isinstance(segmentation, list) and any(segmentation):
        is_nested = isinstance(segmentation[0], list)
        return merge_rings(
            [to_points(ring) for ring in segmentation if ring] if is_nested else [to_points(segmentation)]
        )
    if fields.get('polys'):
        return to_points(fields['polys'])
    box = [to_number(value, 'each value of bbox') for value in get_field(fields, 'bbox', list)]
    if len(box) != 4:
        raise InputError(f'bbox must have 4 numbers, got {len(box)}')
    corners = box_to_polygon(box[0], box[1], box[0] + box[2], box[1] + box[3])
    return rotate_polygon(corners, math.radians(to_number(fields.get('rotation') or 0, 'rotation')))


def _decode_run_lengths(counts: str) -> list[int]:
    """Return the run lengths in COCO's compressed `counts`.

    Each character holds five bits of a signed integer. From the fourth on, an integer is the difference from the run
    length two before it.
    """
    # pycocotools decodes only to a full mask, and leaves it uninitialized where the runs are too short. Validating
    # `counts` for it would take this same decoding.
    run_lengths: list[int] = []
    value = shift = 0
    for character in counts:
        bits = ord(character) - 48
        if not 0 <= bits < 64 or shift > 60:
            raise InputError("a mask's 'counts' is not a valid run-length encoding")
        value, shift = value | (bits & 31) << shift, shift + 5
        if not bits & 32:
            run_lengths.append(value - (bool(bits & 16) << shift) + (run_lengths[-2] if len(run_lengths) > 2 else 0))
            value = shift = 0
    if shift:
        raise InputError("a mask's 'counts' is truncated")
    return run_lengths
