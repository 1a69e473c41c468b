"""The types that the parsers return, and the validating conversions that they share."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from nask_core.errors import InputError
from nask_core.geometry.overlaps import (
    MAX_EDGE_OVERLAPS,
    MAX_SELF_CROSSINGS,
    exceeds_edge_overlaps,
    exceeds_self_crossings,
)
from nask_core.io.text_parsing import to_number
from nask_core.structures.page import Chain
from nask_core.structures.regions import Regions

IGNORE_TEXT = '###'
MAX_COORDINATE = 1e9
MAX_REGIONS = 20_000  # a newspaper page has a few thousand words
MAX_VERTICES = 20_000

# The names that annotation tools use for a region's text, its ignore flag, and the class of ignored regions.
TEXT_KEYS = 'text', 'transcription', 'utf8_string'
IGNORE_KEYS = 'ignore', 'difficult', 'illegibility'
IGNORED_CLASSES = IGNORE_TEXT, 'ignore', 'ignored'

DETECTION_METAINFO = {'dataset_type': 'TextDetDataset', 'task_name': 'textdet', 'category': [{'id': 0, 'name': 'text'}]}


class Annotation(NamedTuple):
    """One annotated or predicted text region."""

    polygon: np.ndarray  # (N, 2)
    text: str | None = None
    ignored: bool = False
    score: float = 1


@dataclass(frozen=True)
class ImageAnnotations:
    """The regions of one image, and what the annotation file states about that image."""

    format: str
    regions: Regions
    image: str | None = None  # the image's path, if the file states it
    size: tuple[float, float] | None = None  # (width, height), if the file states it
    upright: bool = False  # the coordinates are known to apply after the EXIF rotation
    relative: bool = False  # the coordinates are fractions of the image's width and height
    is_sidecar: bool = False  # the file annotates only this image, and `image` is relative to the file's directory
    embeds_image: bool = False
    uploaded_name: str | None = None  # the file name of the annotation tool's own copy of the image
    orientation: int | None = None  # the image's EXIF orientation, if the file states it
    warning: str | None = None  # an assumption that the parser made about the whole file
    links: tuple[Chain, ...] = ()  # the indices into `regions` of each split word, if the parser reads links


def to_annotation(points: np.ndarray, text: Any, ignored: Any = False, score: Any = 1) -> Annotation:
    """Return an annotation of (N, 2) `points` from a file's raw `text`, `ignored` and `score` values."""
    text = None if text is None else str(text)
    is_ignored = parse_flag(ignored) or (text or '').strip() == IGNORE_TEXT
    return Annotation(points, text, is_ignored, to_number(score, 'score'))


def parse_flag(flag: Any) -> bool:
    """Return `flag` as a boolean. XML and some JSON formats store flags as strings."""
    return flag.strip().lower() not in ('', '0', 'false', 'no') if isinstance(flag, str) else bool(flag)


def get_text(attributes: Mapping[str, Any]) -> Any:
    """Return the first non-empty value of a region's `attributes` under one of `TEXT_KEYS` in any case, or None."""
    fields = {name.lower(): value for name, value in attributes.items() if value not in (None, '')}
    text = next((fields[key] for key in TEXT_KEYS if key in fields), None)
    return ' '.join(map(str, text)) if isinstance(text, list) else text


def build_annotation(points: np.ndarray, attributes: Mapping[str, Any], class_name: Any = '') -> Annotation:
    """Return an annotation of (N, 2) `points`, for formats with user-defined `attributes` and `class_name`."""
    fields = {name.lower(): value for name, value in attributes.items()}
    text = get_text(attributes)
    is_ignored = any(parse_flag(fields.get(key)) for key in IGNORE_KEYS) or fields.get('legibility') == 'illegible'
    return to_annotation(points, text, is_ignored or str(class_name).lower() in IGNORED_CLASSES, fields.get('score', 1))


def to_size(width: Any, height: Any) -> tuple[float, float] | None:
    """Return the validated `width` and `height` in pixels, or None if either is missing or 0."""
    if not (width and height):
        return None
    size = to_number(width, 'width'), to_number(height, 'height')
    if not all(0 < side < MAX_COORDINATE for side in size):
        raise InputError(f'width and height must be in (0, {MAX_COORDINATE:g}), got {size[0]:g} x {size[1]:g}')
    return size


def to_posix_path(path: str) -> str:
    """Return `path` with the backslashes that Windows tools write replaced by slashes."""
    return path.replace('\\', '/')


def to_regions(annotations: Iterable[Annotation]) -> Regions:
    """Return one image's `annotations` as `Regions`, after validating their count and scores."""
    rows = list(annotations)
    if len(rows) > MAX_REGIONS:
        raise InputError(f'an image may have at most {MAX_REGIONS} regions, got {len(rows)}')
    polygons, texts, ignored, scores = zip(*rows, strict=True) if rows else ((),) * 4
    if not np.isfinite(scores).all():
        raise InputError('score must be a finite number')
    return Regions(polygons, ignored, scores, texts)


def to_points(coordinates: Any) -> np.ndarray:
    """Return flat or paired `coordinates`, which are numbers or numeric strings, as a validated (N, 2) array."""
    try:
        points = np.array(coordinates, dtype=np.float64)
    except (OverflowError, TypeError, ValueError):
        points = np.empty(0)
    is_paired = points.ndim > 0 and points.shape[1:] in ((), (2,), (1, 2)) and points.size > 0 and points.size % 2 == 0
    if not is_paired or not np.abs(points).max() < MAX_COORDINATE:
        raise InputError('a polygon must be finite x, y pairs')
    points = points.reshape(-1, 2)
    if len(points) > MAX_VERTICES:
        raise InputError(f'a polygon may have at most {MAX_VERTICES} vertices, got {len(points)}')
    if exceeds_edge_overlaps(points):
        raise InputError(f'a polygon may have at most {MAX_EDGE_OVERLAPS:,} pairs of edges with overlapping boxes')
    if exceeds_self_crossings(points):
        raise InputError(f'a polygon may cross itself at most {MAX_SELF_CROSSINGS} times')
    return points


def box_to_polygon(left: float, top: float, right: float, bottom: float) -> np.ndarray:
    """Return the (4, 2) corners of the box from (`left`, `top`) to (`right`, `bottom`), clockwise from the first."""
    return to_points([left, top, right, top, right, bottom, left, bottom])


def to_instance(polygon: np.ndarray, text: str | None, ignored: bool) -> dict[str, Any]:
    """Return the (N, 2) `polygon`, its `text` and its `ignored` flag as an entry of `instances` in MMOCR's JSON."""
    bbox = [*polygon.min(0).tolist(), *polygon.max(0).tolist()]
    instance = {'polygon': polygon.ravel().tolist(), 'bbox': bbox, 'bbox_label': 0, 'ignore': ignored}
    return instance if text is None else {**instance, 'text': text}
