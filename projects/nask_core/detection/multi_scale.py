"""Multi-scale inference for photos: reruns the detector where the first pass shows very small or very large text.

Comics have a separate controller. A page has one scale, which the scale head estimates before detection, whereas a
photo's scale varies by region and is read from the height map. The two share `tiles` and `merging`.
"""

import math
from collections.abc import Iterator, Sequence

import cv2
import numpy as np
import shapely

from nask_core.detection.backend import DetectionBackend
from nask_core.detection.merging import compute_thicknesses, merge_detections, merge_large_detections
from nask_core.detection.proposals import ProposalFilter, Proposals
from nask_core.detection.resize import ShortSideResizer
from nask_core.detection.tiles import merge_tile_detections, plan_tiles
from nask_core.geometry.polygons import to_shapes
from nask_core.structures.detections import DetectionOutput, Detections

# Lengths are in pixels of the network's input.
SMALL_TEXT_HEIGHT = 10
MAX_REPLACED_HEIGHT = 15  # of the regions that an upscaled pass replaces
MAX_DROPPED_HEIGHT = 13  # of their proposals; lower, because a proposal's height is only an estimate
LARGE_TEXT_HEIGHT = 130
UPSCALED_TEXT_HEIGHT = 18  # the target of an upscaled pass
DOWNSCALED_TEXT_HEIGHT = 56  # the target of a downscaled pass
MIN_SMALL_CHARACTERS = 12
MIN_SCALE_RATIO = 1.4  # a pass is worth its cost only if its scale differs from the previous one by this factor
MAX_SCALE = 2.5  # relative to the original image; further upscaling adds no detail
MAX_UPSCALE_DEPTH = 2
MAX_BLIND_SCALE = 0.35  # below it, a first pass that detects nothing is repeated at twice its scale
MAX_UPSCALED_PIXELS = 100_000_000
WINDOW_MARGIN = 24
FALLBACK_SHORT_SIDE = 128  # of the downscaled pass, if the first pass gives no estimate of the text height
DOWNSCALED_PADDING = 32

Window = tuple[int, int, int, int]  # left, top, right and bottom, in the image's pixels


class MultiScaleRefiner:
    """Refines one image's detections with upscaled passes on its small text and a downscaled pass for large text.

    Args:
        backend: Runs each pass.
        resizer: The backend's resizer.
        image: The (H, W, 3) BGR image.
        min_score: The score threshold of each pass. The default is the model's.
    """

    def __init__(
        self, backend: DetectionBackend, resizer: ShortSideResizer, image: np.ndarray, min_score: float | None = None
    ) -> None:
        self.backend, self.resizer, self.image, self.min_score = backend, resizer, image, min_score
        self.image_size = image.shape[1], image.shape[0]

    def refine_output(self, initial_output: DetectionOutput) -> DetectionOutput:
        """Return `initial_output`, the pass at the default scale, merged with any further passes."""
        scale = self.resizer.compute_default_scale(*self.image_size)
        bounds = 0, 0, *self.image_size
        output = self._refine_small_text(initial_output, bounds, scale, MAX_UPSCALE_DEPTH)
        if output is initial_output and not output.detections.scores and scale < MAX_BLIND_SCALE:
            # Small print on a large page can shrink to a texture, which leaves no text cells to start from.
            upscaled = self._run_upscaled_pass(bounds, 2 * scale)
            output = self._refine_small_text(upscaled, bounds, 2 * scale, MAX_UPSCALE_DEPTH)
        return output._replace(detections=self._refine_large_text(output.detections, initial_output.text_cells, scale))

    def _run_pass(
        self, image: np.ndarray, scale: float, proposal_filter: ProposalFilter | None = None
    ) -> DetectionOutput:
        return self.backend.detect([image], scale, min_score=self.min_score, proposal_filter=proposal_filter)[0]

    def _refine_small_text(
        self, output: DetectionOutput, bounds: Window, scale: float, remaining_depth: int
    ) -> DetectionOutput:
        if not remaining_depth:
            return output
        for window, window_scale in _plan_upscaled_passes(output.text_cells, bounds, scale, self.image_size):
            window_output = self._run_upscaled_pass(window, window_scale)
            upscaled = self._refine_small_text(window_output, window, window_scale, remaining_depth - 1)
            is_outside = ((output.text_cells[:, :2] < window[:2]) | (output.text_cells[:, :2] > window[2:])).any(1)
            output = output._replace(
                detections=self._replace_small_text(output.detections, upscaled.detections, window, scale),
                text_cells=np.concatenate([output.text_cells[is_outside], upscaled.text_cells]),
            )
        return output

    def _run_upscaled_pass(self, window: Window, scale: float) -> DetectionOutput:
        """Return the output for `window` at `scale`, in the image's coordinates."""
        crop = self.image[window[1] : window[3], window[0] : window[2]]
        tiles = plan_tiles(crop.shape[1], crop.shape[0], scale)
        outputs = [self._run_pass(tile.crop_image(crop), scale, tile.drop_unassigned_proposals) for tile in tiles]
        cells = [
            output.text_cells + np.array([*tile.origin, 0, 0]) for tile, output in zip(tiles, outputs, strict=True)
        ]
        detections = merge_tile_detections(tiles, [output.detections for output in outputs])
        return DetectionOutput(
            Detections(*self.image_size, _translate_polygons(detections.vertices, window[:2]), detections.scores),
            np.concatenate(cells) + np.array([*window[:2], 0, 0]),
        )

    def _replace_small_text(
        self, detections: Detections, upscaled: Detections, window: Window, scale: float
    ) -> Detections:
        """Return `detections` with the small regions that lie fully inside `window` replaced by those of `upscaled`."""
        interior = shapely.box(*_compute_interior(window, scale, self.image_size))
        shapes = to_shapes(detections.vertices)
        is_kept = ~shapely.covers(interior, shapes) | (compute_thicknesses(shapes) * scale > MAX_REPLACED_HEIGHT)
        is_added = shapely.covers(interior, to_shapes(upscaled.vertices))
        return merge_detections(
            detections.select_regions(np.flatnonzero(is_kept)), upscaled.select_regions(np.flatnonzero(is_added))
        )

    def _refine_large_text(self, detections: Detections, text_cells: np.ndarray, scale: float) -> Detections:
        large_cells = text_cells[text_cells[:, 2] * scale > LARGE_TEXT_HEIGHT]
        if _estimate_character_count(large_cells) > 0.5:
            reduced_scale = DOWNSCALED_TEXT_HEIGHT / float(np.median(large_cells[:, 2]))
        elif not detections.vertices:
            reduced_scale = FALLBACK_SHORT_SIDE / min(self.image_size)
        else:
            return detections
        if reduced_scale * MIN_SCALE_RATIO > scale:
            return detections
        downscaled = self._run_downscaled_pass(reduced_scale)
        return merge_large_detections(detections, downscaled, LARGE_TEXT_HEIGHT / 2, scale)

    def _run_downscaled_pass(self, scale: float) -> Detections:
        """Return the detections at `scale`, in the image's coordinates."""
        resized = self.resizer.resize(self.image, scale)
        # Without padding, a word that fills the image is hard to distinguish from a texture.
        color = np.median(np.concatenate([resized[0], resized[-1], resized[:, 0], resized[:, -1]]), 0).tolist()
        padding = DOWNSCALED_PADDING
        padded = cv2.copyMakeBorder(resized, padding, padding, padding, padding, cv2.BORDER_CONSTANT, value=color)
        detections = self._run_pass(padded, 1).detections
        polygons = _translate_polygons(detections.vertices, (-padding, -padding))
        scale_factors = resized.shape[1] / self.image_size[0], resized.shape[0] / self.image_size[1]
        return self.backend.polygon_decoder.finalize_detections(
            list(zip(polygons, detections.scores, strict=True)), *self.image_size, scale_factors
        )


def drop_replaced_proposals(
    resizer: ShortSideResizer,
    proposals: Proposals,
    text_cells: np.ndarray,
    image_size: tuple[int, int],
    scale_factors: tuple[float, float],
) -> Proposals:
    """Return a first pass's `proposals` without those that `MultiScaleRefiner` will replace with an upscaled pass.

    `resizer` is the backend's. See `ProposalFilter` for `text_cells`, `image_size` and `scale_factors`.
    """
    scale = resizer.compute_default_scale(*image_size)
    for window, _ in _plan_upscaled_passes(text_cells, (0, 0, *image_size), scale, image_size):
        boxes = proposals.compute_bounds(scale_factors).clip(0, np.tile(image_size, 2))
        interior = _compute_interior(window, scale, image_size)
        is_inside = ((boxes[:, :2] >= interior[:2]) & (boxes[:, 2:] <= interior[2:])).all(1)
        proposals = proposals.select_rows(~is_inside | (proposals.rectangles[:, 3] > MAX_DROPPED_HEIGHT))
    return proposals


def _plan_upscaled_passes(
    text_cells: np.ndarray, bounds: Window, scale: float, image_size: tuple[int, int]
) -> Iterator[tuple[Window, float]]:
    """Yield the window within `bounds`, and its scale, for each cluster of `text_cells` that is small at `scale`."""
    small_cells = text_cells[text_cells[:, 2] * scale < SMALL_TEXT_HEIGHT]
    if _estimate_character_count(small_cells) < MIN_SMALL_CHARACTERS:
        return
    max_scale = min(MAX_SCALE, math.sqrt(MAX_UPSCALED_PIXELS / math.prod(image_size)))
    for window, cells in _cluster_cells(small_cells, bounds, scale):
        window_scale = min(UPSCALED_TEXT_HEIGHT / float(np.median(cells[:, 2])), max_scale)
        if (
            window_scale >= MIN_SCALE_RATIO * scale
            and _estimate_character_count(cells) >= MIN_SMALL_CHARACTERS
            and min(window[2] - window[0], window[3] - window[1]) >= 1
        ):
            yield window, window_scale


def _compute_interior(window: Window, scale: float, image_size: tuple[int, int]) -> np.ndarray:
    """Return the bounds of the regions that are complete in `window`: inset, except at the image's edges."""
    is_interior_edge = np.not_equal(window, (0, 0, *image_size))
    return window + np.where(is_interior_edge, 3, -3) * np.array([1, 1, -1, -1]) / scale


def _cluster_cells(cells: np.ndarray, bounds: Window, scale: float) -> Iterator[tuple[Window, np.ndarray]]:
    """Yield disjoint windows within `bounds`, each with its cluster of the (N, 4) text `cells`."""
    grid_step = WINDOW_MARGIN / scale
    coordinates = (cells[:, :2] // grid_step).astype(int)
    grid = np.zeros(coordinates.max(0)[::-1] + 2, np.uint8)
    grid[coordinates[:, 1], coordinates[:, 0]] = 1
    grid = cv2.dilate(grid, np.ones((3, 3), np.uint8))
    while True:  # filling a bounding box can connect it to another
        _, labels, boxes, _ = cv2.connectedComponentsWithStats(grid)
        if (boxes[1:, 2] * boxes[1:, 3] == boxes[1:, 4]).all():
            break
        for left, top, width, height, _ in boxes[1:]:
            grid[top : top + height, left : left + width] = 1
    cell_labels = labels[coordinates[:, 1], coordinates[:, 0]]
    for label, (left, top, width, height, _) in enumerate(boxes[1:], 1):
        corners = np.array([left, top, left + width, top + height]) * grid_step
        window = corners.reshape(2, 2).clip(bounds[:2], bounds[2:]).round().astype(int).ravel()
        yield tuple(window.tolist()), cells[cell_labels == label]


def _estimate_character_count(cells: np.ndarray) -> float:
    """Return the total area of the (N, 4) text `cells`, in units of their squared text height."""
    return (cells[:, 3] / cells[:, 2] ** 2).sum()


def _translate_polygons(polygons: Sequence[np.ndarray], offset: Sequence[int]) -> list[np.ndarray]:
    return [polygon + np.array(offset) for polygon in polygons]
