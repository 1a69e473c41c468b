"""Label Studio's JSON and JSON-MIN exports, whose coordinates are percentages of the displayed image."""

import base64
import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import PurePosixPath
from typing import Any, NamedTuple
from urllib.parse import parse_qs, unquote

import numpy as np

from nask_core.annotations.schema import (
    IGNORED_CLASSES,
    TEXT_KEYS,
    Annotation,
    ImageAnnotations,
    box_to_polygon,
    get_text,
    to_annotation,
    to_points,
    to_posix_path,
    to_regions,
    to_size,
)
from nask_core.annotations.shape_conversion import ellipse_to_polygon, rotate_polygon
from nask_core.annotations.text_keys import TextKey, find_text_key
from nask_core.errors import InputError
from nask_core.io.file_types import IMAGE_SUFFIXES
from nask_core.io.text_parsing import get_field, to_number

FORMAT_NAME = 'label-studio'
UPLOAD_PATH = re.compile(r'(?:^|/)upload/(?:\d+/)?([0-9a-f]{8}-([^/]+))$')  # an upload gets a random prefix
GEOMETRY_KEYS = 'x', 'y', 'width', 'height', 'radiusX', 'radiusY', 'rotation', 'points', 'rle'
CLASS_KEYS = 'labels', 'rectanglelabels', 'polygonlabels', 'ellipselabels', 'choices'


class _Submission(NamedTuple):
    """One annotator's regions for one task."""

    task_id: str
    image_url: str
    priority: tuple[bool, str]  # whether it is marked as the ground truth, and the time of its last change
    regions: list[list[dict[str, Any]]]  # for each region, the values of its results: shape, class and text


def is_label_studio(record: Any) -> bool:
    """Return whether the JSON value `record` is a task, a list of tasks, or an annotation from cloud storage."""
    first = record[0] if isinstance(record, list) and record else record
    keys = first.keys() if isinstance(first, dict) else set()
    if {'task', 'result'} <= keys or ('data' in keys and isinstance(first['data'], dict) and 'images' not in keys):
        return True
    return isinstance(record, list) and 'id' in keys and not keys.isdisjoint(('annotator', 'annotation_id'))


def parse_label_studio(record: Any) -> Iterator[ImageAnnotations]:
    """Yield the annotations of each task in `record` that has a submission: its ground truth, or else its latest."""
    entries = record if isinstance(record, list) else [record]
    is_full = {'task', 'result'} <= entries[0].keys() or isinstance(entries[0].get('data'), dict)
    submissions, warning = ([*_iterate_full(entries)], None) if is_full else _parse_minimal(entries)
    if not submissions and isinstance(record, list):
        raise InputError('no Label Studio task has a submitted annotation')
    submissions_by_task = defaultdict(list)
    for submission in submissions:
        submissions_by_task[submission.task_id, submission.image_url].append(submission)
    if any(len(task_submissions) > 1 for task_submissions in submissions_by_task.values()):
        warning = warning or 'of a task with several annotations, only the ground truth, or else the latest, was read'
    for task_submissions in submissions_by_task.values():
        yield _build_image_annotations(max(task_submissions, key=lambda item: item.priority), warning)


def _get_priority(annotation: dict[str, Any]) -> tuple[bool, str]:
    return bool(annotation.get('ground_truth')), str(annotation.get('updated_at') or annotation.get('created_at') or '')


def _has_geometry(value: Any) -> bool:
    return isinstance(value, dict) and not value.keys().isdisjoint(('x', 'points', 'rle'))


def _serialize_geometry(value: dict[str, Any]) -> str:
    return repr([value.get(key) or 0 for key in GEOMETRY_KEYS])


def _iterate_full(entries: list[Any]) -> Iterator[_Submission]:
    for entry in entries:
        task = get_field(entry, 'task', dict, entry)
        annotations = get_field(task, 'annotations', list, get_field(task, 'completions', list, []))
        for annotation in annotations if task is entry else [entry]:
            results = get_field(annotation, 'result', list, [])
            if not (annotation.get('was_cancelled') or annotation.get('skipped')):
                image_url = _find_image_url(get_field(task, 'data', dict))
                yield _Submission(str(task.get('id')), image_url, _get_priority(annotation), _group_results(results))


def _group_results(results: list[Any]) -> list[list[dict[str, Any]]]:
    """Return the values of `results` by region. A region's shape, class and text are separate results with one id."""
    values_by_id: dict[str, list[dict[str, Any]]] = defaultdict(list)
    for index, result in enumerate(results):
        value = get_field(result, 'value', dict, {})
        size = {key: result[key] for key in ('original_width', 'original_height') if key in result}
        values = values_by_id[str(result.get('id') or index)]
        # Of several text areas, the one with a standard name is the transcription.
        values.insert(0 if result.get('from_name') in TEXT_KEYS else len(values), {**value, **size})
    return [values for values in values_by_id.values() if any(map(_has_geometry, values))]


def _parse_minimal(entries: list[Any]) -> tuple[list[_Submission], str | None]:
    """Return the submissions in JSON-MIN `entries`, which list results by control name without ids, and a warning."""
    submitted = [entry for entry in entries if get_field(entry, 'annotation_id', default='') or _list_shapes(entry)]
    image_urls = [_find_image_url(entry) for entry in submitted]
    columns = [
        {key: value for key, value in entry.items() if value != url and not _is_shape_list(value)}
        for entry, url in zip(submitted, image_urls, strict=True)
    ]
    standard_key = next((key for key in TEXT_KEYS[::-1] if any(key in column for column in columns)), None)
    # A column that never has a list, even beside several regions, describes the whole image.
    image_keys = {
        key
        for entry, column in zip(submitted, columns, strict=True)
        if any(len(shapes) > 1 for shapes in _list_shapes(entry))
        for key in column
    } - {key for column in columns for key, value in column.items() if isinstance(value, list)}
    text_key = TextKey(standard_key) if standard_key else find_text_key(columns, image_keys)
    submissions = []
    for entry, url, column in zip(submitted, image_urls, columns, strict=True):
        regions = _match_minimal_results(entry, column.get(text_key.name or ''))
        submissions.append(_Submission(str(entry.get('id')), url, _get_priority(entry), regions))
    return submissions, text_key.warning


def _is_shape_list(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(_has_geometry(item) and 'text' not in item for item in value)


def _list_shapes(entry: dict[str, Any]) -> list[list[dict[str, Any]]]:
    return [*filter(_is_shape_list, entry.values())]


def _match_minimal_results(entry: dict[str, Any], raw_texts: Any) -> list[list[dict[str, Any]]]:
    """Return the values of the JSON-MIN `entry` by region: shapes match by geometry, and `raw_texts` by position."""
    shape_lists = sorted(_list_shapes(entry), key=len, reverse=True)
    values_by_geometry = defaultdict(list)
    for shapes in shape_lists:
        occurrences: Counter[str] = Counter()
        for shape in shapes:
            occurrences[geometry := _serialize_geometry(shape)] += 1
            values_by_geometry[geometry, occurrences[geometry]].append(shape)
    regions = [*values_by_geometry.values()]
    if raw_texts is None or not regions:
        return regions
    # A single text is exported bare, and one of several lines as a whole result.
    texts = raw_texts if isinstance(raw_texts, list) else [raw_texts]
    if not len(texts) == len(regions) == len(shape_lists[0]):
        raise InputError(
            f'task {entry.get("id")!r:.40} has {len(regions)} regions and {len(texts)} texts, and JSON-MIN does not '
            'record which belong together; export it as JSON'
        )
    return [
        [{'text': text.get('text') if isinstance(text, dict) else text}, *values]
        for text, values in zip(texts, regions, strict=True)
    ]


def _to_image_path(url: str) -> str:
    """Return the path in `url`, which refers to an upload, to local storage or to cloud storage."""
    location, _, query = re.sub(r'^\w+://[^/]*', '', url).partition('?')
    parameters = parse_qs(query.replace('+', '%2B'))
    if 'fileuri' in parameters:
        with suppress(ValueError):
            return base64.urlsafe_b64decode(parameters['fileuri'][0]).decode().rpartition('://')[2]
    return to_posix_path(parameters['d'][0] if 'd' in parameters else unquote(location))


def _find_image_url(task_data: dict[str, Any]) -> str:
    for value in task_data.values():
        if isinstance(value, str) and PurePosixPath(_to_image_path(value)).suffix.lower() in IMAGE_SUFFIXES:
            return value
    raise InputError('each Label Studio task must name one image file')


def _build_image_annotations(submission: _Submission, warning: str | None) -> ImageAnnotations:
    values = [value for region in submission.regions for value in region]
    sizes = (to_size(value.get('original_width'), value.get('original_height')) for value in values)
    size = next(filter(None, sizes), None)
    if values and size is None:
        raise InputError(f'the regions of task {submission.task_id!r:.40} need original_width and original_height')
    regions = to_regions(_parse_region(region, np.divide(size or 0, 100)) for region in submission.regions)
    path = _to_image_path(submission.image_url)
    uploaded_name, path = upload.groups() if (upload := UPLOAD_PATH.search(path)) else (None, path)
    return ImageAnnotations(FORMAT_NAME, regions, path, size, True, uploaded_name=uploaded_name, warning=warning)


def _parse_region(values: list[dict[str, Any]], pixels_per_percent: np.ndarray) -> Annotation:
    classes = [name for value in values for key in CLASS_KEYS for name in get_field(value, key, list, [])]
    return to_annotation(
        _parse_polygon(next(filter(_has_geometry, values)), pixels_per_percent).round(2),
        next(filter(None, map(get_text, values)), None),
        any(str(name).lower() in IGNORED_CLASSES for name in classes),
    )


def _parse_polygon(value: dict[str, Any], pixels_per_percent: np.ndarray) -> np.ndarray:
    def get_pixels(*keys: str) -> np.ndarray:
        return to_points([to_number(value.get(key), key) for key in keys])[0] * pixels_per_percent

    if 'rle' in value:
        raise InputError("Label Studio's brush masks are not supported; use polygons or rectangles")
    if 'points' in value:
        return to_points(to_points(value['points']) * pixels_per_percent)
    anchor, angle = get_pixels('x', 'y'), math.radians(to_number(value.get('rotation') or 0, 'rotation'))
    if 'radiusX' in value:
        return rotate_polygon(ellipse_to_polygon(anchor, get_pixels('radiusX', 'radiusY')), angle)
    if 'height' not in value:  # a key point, which has no area
        return to_points(anchor)
    # A rectangle rotates about its top-left corner.
    return rotate_polygon(box_to_polygon(*anchor, *anchor + get_pixels('width', 'height')), angle, anchor)
