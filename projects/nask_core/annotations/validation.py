"""Checks that a set of annotations has a region to train on or to evaluate."""

from collections.abc import Sequence

import numpy as np
import shapely

from nask_core.geometry.polygons import to_shapes
from nask_core.structures.regions import Regions

ImageSize = tuple[float, float] | None

OUT_OF_BOUNDS_MESSAGE = 'every region lies outside its image'


def is_out_of_bounds(regions: Regions, size: ImageSize) -> bool:
    """Return whether `regions` is non-empty and lies entirely outside an image of `size` = (width, height)."""
    polygons = (np.reshape(polygon, (-1, 2)) for polygon in regions.polygons)
    bounds = size or (np.inf, np.inf)
    return len(regions.polygons) > 0 and all(
        (polygon.max(0) < 0).any() or (polygon.min(0) >= bounds).any() for polygon in polygons
    )


def find_validation_error(images: Sequence[tuple[Regions, ImageSize]]) -> str | None:
    """Return the reason why no region in `images` is usable for training or evaluation, or None if one is."""
    annotated = [(regions, size) for regions, size in images if len(regions.polygons)]
    in_bounds = [regions for regions, size in annotated if not is_out_of_bounds(regions, size)]
    if not in_bounds:
        return OUT_OF_BOUNDS_MESSAGE if annotated else 'there are no regions'
    not_ignored = [regions for regions in in_bounds if not regions.get_ignored_mask().all()]
    if not not_ignored:
        return 'every region is ignored'
    if not any(
        (shapely.area(to_shapes(regions.polygons))[~regions.get_ignored_mask()] > 0).any() for regions in not_ignored
    ):
        return 'every region is ignored or has no area'
    return None
