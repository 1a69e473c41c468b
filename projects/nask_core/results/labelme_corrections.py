"""Derives a page's corrections from a LabelMe file, by comparing its shapes with those that were exported."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import shapely

from nask_core.annotations.formats.labelme import CLASS_NAMES, group_indices, parse_labelme
from nask_core.annotations.schema import IGNORED_CLASSES, to_points, to_size
from nask_core.errors import InputError
from nask_core.geometry.iou import compute_intersection_areas, compute_iou
from nask_core.geometry.overlaps import find_overlapping_pairs
from nask_core.geometry.polygons import repair_polygon
from nask_core.io.text_parsing import get_field
from nask_core.results.corrections import (
    PageCorrections,
    check_image_size,
    is_ignore_text,
    is_same_image,
    list_word_regions,
)
from nask_core.results.exporters.labelme import METADATA_KEY, PLACEHOLDER_LABEL, to_shape_list
from nask_core.results.merging import CorrectedResult, apply_edits
from nask_core.results.record import IGNORED_KEY, MAX_REGIONS, PageRecord

UNTRANSCRIBED_LABELS = '', PLACEHOLDER_LABEL, '？', 'sfx', *CLASS_NAMES
CORRECTED_KEYS = 'det_polygons', 'rec_texts', 'links', 'words'
COORDINATE_TOLERANCE = 0.06  # pixels; the exported boxes are rounded to 0.1
MIN_BOX_IOU = 0.5
MAX_OVERLAPPING_PAIRS = 100_000


class _Shape(NamedTuple):
    polygon: np.ndarray  # (n, 2)
    text: str | None  # None if it is to be recognized
    group: str | None
    is_ignored: bool

    def has_same_polygon(self, other: '_Shape') -> bool:
        """Return whether `other` has the same vertices."""
        is_comparable = self.polygon.shape == other.polygon.shape
        return is_comparable and np.abs(self.polygon - other.polygon).max() < COORDINATE_TOLERANCE


class _Baseline(NamedTuple):
    """The state of a page that a LabelMe file is compared with."""

    result: CorrectedResult
    shapes: list[_Shape]  # as an export of `result` is parsed

    def has_shapes(self, shapes: Sequence[_Shape]) -> bool:
        """Return whether `shapes` equal the baseline's, in the same order."""
        return len(shapes) == len(self.shapes) and all(
            shape[1:] == other[1:] and shape.has_same_polygon(other)
            for shape, other in zip(shapes, self.shapes, strict=True)
        )


def check_labelme_source(content: dict[str, Any], image_size: tuple[int, int], fingerprint: str) -> None:
    """Raise `InputError` unless `content` fits the image with `image_size` (width, height) and `fingerprint`."""
    check_image_size(to_size(content.get('imageWidth'), content.get('imageHeight')), image_size)
    metadata = get_field(content, METADATA_KEY, dict, {})
    if not is_same_image([str(value) for value in get_field(metadata, 'fingerprints', list, [])], fingerprint):
        raise InputError(f'is for another image; delete its "{METADATA_KEY}" key to use it anyway')


def from_labelme(content: dict[str, Any], stored_record: PageRecord | None = None) -> PageCorrections:
    """Return the corrections in the LabelMe JSON `content`. A shape that is as exported keeps its scores.

    `stored_record` is the page's current result, if any. It supplies the scores if `content` has no exported record.
    """
    metadata = get_field(content, METADATA_KEY, dict, {})
    shapes = _parse_shapes(content, bool(metadata))
    base_record = PageRecord.from_json(metadata['record']) if metadata.get('record') else None
    exported = _build_baseline(base_record)
    stored = _build_baseline(stored_record)
    is_export_current = stored is not None and stored.has_shapes(exported.shapes if exported else shapes)
    baseline = stored if is_export_current else exported or stored
    if baseline is not None and baseline.has_shapes(shapes):
        return replace(
            baseline.result.corrections,
            base_record=base_record,
            is_export=True,
            includes_stored_edits=is_export_current,
            is_unedited=True,
        )

    ignored_polygons = [shape.polygon for shape in shapes if shape.is_ignored]
    boxes = [to_points(box) for box in get_field(metadata, 'boxes', list, [])[:MAX_REGIONS]]
    shapes, ordered_count, new_indices = _order_shapes(
        [shape for shape in shapes if not shape.is_ignored], boxes, exported
    )
    groups = group_indices([shape.group for shape in shapes])
    # The last fragment of an exported group may be linked again, to a redrawn one.
    links = [group for group in groups if len(group) > 1 or group[0] in new_indices]
    corrections = PageCorrections(
        [shape.polygon for shape in shapes],
        [1.0] * len(shapes),
        [shape.text for shape in shapes],
        is_detected=bool(metadata),
        links=tuple(links),
        linkable_regions=new_indices,
        region_order=range(ordered_count),
        ignored_polygons=ignored_polygons,
        user_edited_keys=(*CORRECTED_KEYS, *[IGNORED_KEY] * bool(ignored_polygons)),
        base_record=base_record,
        is_export=True,
        includes_stored_edits=is_export_current,
    )
    return corrections if baseline is None else _restore_unchanged_regions(corrections, shapes, baseline)


def _parse_shapes(content: dict[str, Any], is_export: bool) -> list[_Shape]:
    regions = parse_labelme(content).regions
    if len(regions.polygons) > MAX_REGIONS:
        raise InputError(f'has {len(regions.polygons)} shapes, and a page may have {MAX_REGIONS}')
    shapes = []
    rows = zip(content['shapes'], regions.polygons, regions.texts, regions.get_ignored_mask(), strict=True)
    for number, (shape, points, text, is_ignored) in enumerate(rows, 1):
        ring, label = repair_polygon(points)[0], str(get_field(shape, 'label', default='')).strip()
        if ring is None:
            raise InputError(f'shape {number} ({label:.40}) encloses no area; draw it as a polygon or a rectangle')
        # In an exported file the label is the text and the description a comment, whichever editor saved it.
        text = label if is_export and label.lower() not in CLASS_NAMES else (text or '').strip()
        group = None if shape.get('group_id') is None else str(shape['group_id'])
        is_ignored = bool(is_ignored) or label.lower() in IGNORED_CLASSES or is_ignore_text(label)
        shapes.append(_Shape(ring, None if text.lower() in UNTRANSCRIBED_LABELS else text, group, is_ignored))
    return shapes


def _build_baseline(record: PageRecord | None) -> _Baseline | None:
    """Return the current state of `record`, or None if it is absent or cannot be exported."""
    with suppress(InputError):
        if record is not None:
            result = apply_edits(record)
            shape_list = to_shape_list(*result.to_labeled_page(), result.corrections.ignored_polygons)
            return _Baseline(result, _parse_shapes({'shapes': shape_list}, is_export=True))
    return None


def _order_shapes(
    shapes: Sequence[_Shape], boxes: Sequence[np.ndarray], exported: _Baseline | None
) -> tuple[list[_Shape], int, list[int]]:
    """Return `shapes` with each redrawn one at its exported position, how many have a fixed order, and the new ones.

    Args:
        shapes: In the order of the editor's list, to whose end a new or redrawn shape is appended.
        boxes: The (2, 2) bounding box of each exported shape, in the exported order.
        exported: The exported state, if the file contains it.
    """
    matches = _match_boxes([shape.polygon for shape in shapes], boxes)
    is_retained, is_moved = [False] * len(shapes), [False] * len(shapes)
    for index, box_index in matches.items():
        polygon, box = shapes[index].polygon, boxes[box_index]
        offsets = np.array([polygon.min(0) - box.min(0), polygon.max(0) - box.max(0)])
        is_moved[index] = np.abs(offsets[0] - offsets[1]).max() < 2 * COORDINATE_TOLERANCE
        if exported is not None and box_index < len(exported.shapes):
            vertices = exported.shapes[box_index].polygon
            is_retained[index] = not set(map(tuple, polygon.round(1))).isdisjoint(map(tuple, vertices.round(1)))
            is_moved[index] &= len(polygon) == len(vertices)
        else:
            is_retained[index] = (np.abs(offsets) < COORDINATE_TOLERANCE).sum() >= 2
    # A new shape that precedes a retained one was ordered by the user.
    order = list(range(np.flatnonzero(is_retained).max(initial=-1) + 1))
    appended_indices, match_counts = [], Counter(matches.values())
    for index in range(len(order), len(shapes)):
        if index in matches and match_counts[matches[index]] == 1:
            positions = (position for position, other in enumerate(order) if matches.get(other, -1) > matches[index])
            order.insert(next(positions, len(order)), index)
        else:
            appended_indices.append(index)
    indices = order + appended_indices
    new_indices = [position for position, index in enumerate(indices) if not (is_retained[index] or is_moved[index])]
    return [shapes[index] for index in indices], len(order), new_indices


def _match_boxes(polygons: Sequence[np.ndarray], references: Sequence[np.ndarray]) -> dict[int, int]:
    """Return, by index in `polygons`, the index of the reference whose bounding box has the highest sufficient IoU."""
    boxes, reference_boxes = (
        np.array([shapely.box(*points.min(0), *points.max(0)) for points in group], object)
        for group in (polygons, references)
    )
    if (pairs := find_overlapping_pairs(boxes, reference_boxes, MAX_OVERLAPPING_PAIRS)) is None:
        raise InputError(f'has more than {MAX_OVERLAPPING_PAIRS:,} pairs of overlapping shapes')
    indices, reference_indices = pairs
    first, second = boxes[indices], reference_boxes[reference_indices]
    ious = compute_iou(compute_intersection_areas(first, second), shapely.area(first), shapely.area(second))
    return {int(indices[pair]): int(reference_indices[pair]) for pair in np.argsort(ious) if ious[pair] > MIN_BOX_IOU}


def _restore_unchanged_regions(
    corrections: PageCorrections, shapes: Sequence[_Shape], baseline: _Baseline
) -> PageCorrections:
    """Return `corrections` with what LabelMe cannot store of the unchanged `shapes`: scores and edited word texts."""
    result = baseline.result
    region_indices = list_word_regions(result.words)  # of the baseline's shapes, which end with the ignored ones
    references = [shape.polygon for shape in baseline.shapes[: len(region_indices)]]
    vertices, scores = list(corrections.vertices), list(corrections.scores)
    rec_scores: list[float | None] = [None] * len(shapes)
    candidates: list[list[str]] = [[] for _ in shapes]
    new_indices = {}
    for index, match in _match_boxes(vertices, references).items():
        shape, other, region_index = shapes[index], baseline.shapes[match], region_indices[match]
        if shape.has_same_polygon(other):
            vertices[index], candidates[index] = result.page.polygons[region_index], result.candidates[region_index]
            if shape.text in (None, other.text):
                scores[index] = result.det_scores[region_index]
            if shape.text is not None and shape.text == other.text:
                rec_scores[index], new_indices[region_index] = result.rec_scores[region_index], index
            elif shape.text is not None:
                rec_scores[index] = 1.0
    word_texts = {
        tuple(new_indices[index] for index in word['regions']): word['text']
        for word in result.words
        if new_indices.keys() >= set(word['regions'])
    }
    return replace(
        corrections,
        vertices=vertices,
        scores=scores,
        rec_scores=rec_scores,
        candidates=candidates,
        word_texts=word_texts,
    )
