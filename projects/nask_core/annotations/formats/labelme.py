"""LabelMe's JSON, and X-AnyLabeling's, which stores the text in a shape's `description`."""

import base64
import io
from collections.abc import Sequence
from typing import Any

import numpy as np

from nask_core.annotations.schema import (
    Annotation,
    ImageAnnotations,
    box_to_polygon,
    build_annotation,
    to_annotation,
    to_points,
    to_posix_path,
    to_regions,
    to_size,
)
from nask_core.annotations.shape_conversion import ellipse_to_polygon, mask_to_polygon
from nask_core.errors import InputError
from nask_core.io.images import decode_image
from nask_core.io.text_parsing import get_field
from nask_core.structures.page import Chain

POLYGON_SHAPE_TYPES = 'polygon', 'oriented_rectangle', 'rotation', 'quadrilateral'
ZERO_AREA_SHAPE_TYPES = 'point', 'points', 'line', 'linestrip'
CLASS_NAMES = 'text', 'word'  # for a shape with a description, these labels are its class and not its text


def parse_labelme(record: dict[str, Any]) -> ImageAnnotations:
    """Return the annotations in the LabelMe or X-AnyLabeling `record`."""
    shapes = get_field(record, 'shapes', list)
    is_x_anylabeling = any(get_field(shape, 'difficult', default=None) is not None for shape in shapes)
    return ImageAnnotations(
        'x-anylabeling' if is_x_anylabeling else 'labelme',
        to_regions([_parse_shape(shape, is_x_anylabeling) for shape in shapes]),
        to_posix_path(get_field(record, 'imagePath', str, '')) or None,
        to_size(record.get('imageWidth'), record.get('imageHeight')),
        upright=True,
        is_sidecar=True,
        embeds_image=bool(get_field(record, 'imageData', str, '')),
    )


def group_indices(group_ids: Sequence[Any]) -> list[Chain]:
    """Return the indices of the shapes in each group, given the shapes' `group_ids`, where None is no group."""
    groups: dict[str, list[int]] = {}
    for index, group_id in enumerate(group_ids):
        if group_id is not None:
            groups.setdefault(str(group_id), []).append(index)
    return [tuple(group) for group in groups.values()]


def from_base64(text: str) -> bytes:
    """Return the bytes of the image file that the Base64 `text` encodes."""
    try:
        return base64.b64decode(text)
    except ValueError as error:
        raise InputError(f'an embedded image is not valid Base64: {error}') from error


def _parse_shape(shape: dict[str, Any], is_x_anylabeling: bool) -> Annotation:
    label, description = get_field(shape, 'label', default=None), get_field(shape, 'description', str, '')
    is_class = str(label).lower() in CLASS_NAMES
    # In LabelMe a description is a comment, unless the label is clearly a class name.
    text = description if description and (is_x_anylabeling or is_class) else label
    text = None if is_x_anylabeling and is_class and not description else text
    flags = {**get_field(shape, 'flags', dict, {}), **({'difficult': True} if shape.get('difficult') else {})}
    annotation = build_annotation(_parse_polygon(shape), flags, label if description else '')
    return to_annotation(annotation.polygon, text, annotation.ignored)


def _parse_polygon(shape: dict[str, Any]) -> np.ndarray:
    points, shape_type = to_points(get_field(shape, 'points')), get_field(shape, 'shape_type', str, '') or 'polygon'
    if shape_type == 'mask' and (encoded_mask := get_field(shape, 'mask', str, '')):
        return mask_to_polygon(decode_image(io.BytesIO(from_base64(encoded_mask)))[..., 0]) + np.floor(points.min(0))
    if shape_type in ('rectangle', 'mask'):
        return box_to_polygon(*points.min(0), *points.max(0))
    if shape_type == 'circle':
        return ellipse_to_polygon(points[0], np.linalg.norm(points[-1] - points[0]))
    if shape_type not in POLYGON_SHAPE_TYPES + ZERO_AREA_SHAPE_TYPES:
        raise InputError(f'unknown shape_type {shape_type!r:.40}')
    return points if shape_type in POLYGON_SHAPE_TYPES else points[:2]
