"""Transforms that fit ribbons to polygons and rasterize the first stage's targets, in the loader's workers."""

from typing import Any

import cv2
import numpy as np
import shapely
from mmcv.transforms import BaseTransform
from mmengine.structures import InstanceData, PixelData
from mmocr.datasets.transforms import PackTextDetInputs
from mmocr.registry import TRANSFORMS

from nask_core.geometry import ribbons
from nask_core.geometry.polygons import repair_polygon, to_ring
from nask_core.geometry.rectangles import compute_min_area_rectangles

SUBPIXEL_BITS = 4
GAP_RADIUS = 0.45  # in text heights; a cell within this distance of two regions is in the gap between them


def _fill_polygon(canvas: np.ndarray, polygon: np.ndarray, value: float, stride: int = 1) -> np.ndarray:
    """Fill `polygon`, in image pixels, with `value` on a `canvas` of this `stride`, and return the canvas."""
    vertices = np.rint((polygon.reshape(-1, 2) / stride - 0.5).clip(-1e5, 1e5) * 2**SUBPIXEL_BITS).astype(np.int32)
    return cv2.fillPoly(canvas, [vertices], (value,), shift=SUBPIXEL_BITS)


@TRANSFORMS.register_module()
class PackNASKInputs(PackTextDetInputs):
    """Pack a sample as `PackTextDetInputs` does and add NASK's targets, as the last step of a training pipeline.

    `gt_regions` holds the `ribbons` (M, 2, 2, P, 2) and `rectangles` (M, 5) of the regions that are not ignored.
    `gt_maps` holds, at `stride`: the fraction of each cell that `text` and `kernel` cover, the text's `height` in
    pixels (0 on the background), whether the cell is in a narrow `gap` between regions, and the loss's `valid_mask`.
    All are NumPy arrays, which a worker transfers far faster than many small tensors.

    Args:
        stride: Image pixels per cell of the first stage's output.
        min_height: A region whose mean height is below this many pixels is ignored.
        meta_keys: Keys that are copied into the data sample's metainfo.
    """

    def __init__(
        self,
        stride: int = ribbons.STRIDE,
        min_height: float = 5,
        meta_keys: tuple[str, ...] = ('img_path', 'img_shape'),
    ) -> None:
        super().__init__(meta_keys)
        self.stride = stride
        self.min_height = min_height

    def transform(self, results: dict[str, Any]) -> dict[str, Any]:
        """Return the 'inputs' and 'data_samples' of `results`, with the targets if it has polygons."""
        if 'gt_polygons' not in results:  # browse_dataset.py packs after every step
            return super().transform(results)
        rings, candidates, ignored_rings = [], [], []
        for polygon, is_ignored in zip(results['gt_polygons'], results['gt_ignored'], strict=True):
            ring, _ = repair_polygon(polygon)
            if ring is None:
                continue
            pair = None if is_ignored else ribbons.fit_ribbons(ring)
            if pair is None or ribbons.compute_mean_height(pair[0]) < self.min_height:
                ignored_rings.append(ring)
            else:
                rings.append(ring)
                candidates.append(pair)

        packed = super().transform(results)
        packed['data_samples'].gt_regions = InstanceData(
            ribbons=np.array(candidates, dtype=np.float32).reshape(-1, 2, 2, ribbons.CHAIN_POINT_COUNT, 2),
            rectangles=compute_min_area_rectangles(rings),
        )
        packed['data_samples'].set_metainfo({'short_side': results.get('short_side')})
        size = results['img'].shape[:2]
        packed['data_samples'].gt_maps = self._render_maps(size, rings, [pair[0] for pair in candidates], ignored_rings)
        return packed

    def _render_maps(
        self,
        size: tuple[int, int],
        rings: list[np.ndarray],
        gt_ribbons: list[np.ndarray],
        ignored_rings: list[np.ndarray],
    ) -> PixelData:
        """Return the `gt_maps` for an image of `size` = (height, width)."""
        rows, columns = (-(-side // self.stride) for side in size)
        # Rasterized at full resolution and averaged, since a small word's kernel is barely one cell high.
        text, kernel, ignored = np.zeros((3, rows * self.stride, columns * self.stride), dtype=np.uint8)
        height, neighbor_count = np.zeros((2, rows, columns), dtype=np.float32)
        for ring in ignored_rings:
            _fill_polygon(ignored, ring, 255)
        heights = [ribbons.compute_mean_height(ribbon) for ribbon in gt_ribbons]
        regions = sorted(zip(heights, rings, gt_ribbons, strict=True), key=lambda region: -region[0])
        for text_height, ring, ribbon in regions:
            _fill_polygon(text, ring, 255)
            _fill_polygon(ignored, ring, 0)
            _fill_polygon(kernel, ribbons.ribbons_to_polygons(ribbons.shrink_to_kernel(ribbon)), 255)
            _fill_polygon(height, ring, text_height, self.stride)
            # The buffer of a valid polygon can have stray slivers; `to_ring` keeps its largest part.
            dilated = to_ring(shapely.buffer(shapely.polygons(ring), GAP_RADIUS * text_height, quad_segs=1))
            neighbor_count += _fill_polygon(
                np.zeros_like(neighbor_count), ring if dilated is None else dilated, 1, self.stride
            )

        def compute_coverage(canvas: np.ndarray) -> np.ndarray:
            return cv2.resize(canvas, (columns, rows), interpolation=cv2.INTER_AREA)[None].astype(np.float32) / 255

        return PixelData(
            metainfo={'stride': self.stride},
            text=compute_coverage(text),
            kernel=compute_coverage(kernel),
            height=height[None],
            gap=neighbor_count[None] > 1,
            valid_mask=compute_coverage(ignored) == 0,
        )


@TRANSFORMS.register_module()
class EvenPolygons(BaseTransform):
    """Resample each polygon as its ribbon's boundary, since FCENet's and TextSnake's targets fail on many others.

    Args:
        points: Number of points on each of the top and bottom chains.
    """

    def __init__(self, points: int = 7) -> None:
        self.points = points

    def transform(self, results: dict[str, Any]) -> dict[str, Any]:
        """Return `results` with its polygons resampled, and those without area marked as ignored."""
        rings = [repair_polygon(polygon)[0] for polygon in results['gt_polygons']]
        results['gt_ignored'] = results['gt_ignored'] | np.array([ring is None for ring in rings], dtype=bool)
        results['gt_polygons'] = [
            polygon
            if ring is None
            else ribbons.ribbons_to_polygons(ribbons.fit_ribbons(ring, self.points)[0]).astype(np.float32).ravel()
            for polygon, ring in zip(results['gt_polygons'], rings, strict=True)
        ]
        return results
