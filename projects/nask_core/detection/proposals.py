"""Generates rotated-rectangle proposals from the first stage's maps. A cell is one pixel of those maps."""

from collections.abc import Callable
from typing import Literal, NamedTuple

import cv2
import numpy as np

from nask_core.detection.fox_maps import sigmoid
from nask_core.geometry.rectangles import compute_min_area_rectangles, normalize_rectangles, to_rois
from nask_core.geometry.ribbons import KERNEL_END_TRIM_RATIO, KERNEL_HEIGHT_RATIO, STRIDE

MIN_GROWTH_RATIO = 2.5  # in area; a component always grows somewhat at a lower threshold
MAX_MERGED_COMPONENTS = 4  # a component that merges more than this many is a text line, not a word


class Proposals(NamedTuple):
    """The first stage's proposals for one image."""

    rectangles: np.ndarray  # (R, 5): center x, y, width and height in pixels of the network's input, angle in radians
    scores: np.ndarray  # (R,)

    def select_rows(self, mask: np.ndarray) -> 'Proposals':
        """Return the proposals for which the (R,) `mask` is true."""
        return Proposals(self.rectangles[mask], self.scores[mask])

    def compute_bounds(self, scale_factors: tuple[float, float]) -> np.ndarray:
        """Return (R, 4): each RoI's left, top, right and bottom in the image that `scale_factors` resized."""
        _, x, y, width, height, angle = to_rois([self.rectangles]).T
        cos, sin = np.abs(np.cos(angle)), np.abs(np.sin(angle))
        x_radius, y_radius = (width * cos + height * sin) / 2, (width * sin + height * cos) / 2
        return np.stack([x - x_radius, y - y_radius, x + x_radius, y + y_radius], 1) / np.tile(scale_factors, 2)


# Maps a pass's proposals, its text cells, the image's (width, height) and the x and y factors by which the image was
# resized, to the proposals that need the second stage.
ProposalFilter = Callable[[Proposals, np.ndarray, tuple[int, int], tuple[float, float]], Proposals]


def _find_cells(mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return `np.nonzero(mask)`, which is several times slower in two dimensions."""
    return np.divmod(np.flatnonzero(mask), mask.shape[1])


def extract_text_cells(
    text_logits: np.ndarray, log_height: np.ndarray, stride: int, scale_factors: tuple[float, float]
) -> np.ndarray:
    """Return (N, 4): the x, y, text height and area of each text cell, in pixels of the original image.

    Cells are reported even where no polygon can be decoded.

    Args:
        text_logits, log_height: The first stage's (rows, columns) maps.
        stride: Pixels of the network's input per cell.
        scale_factors: The x and y factors by which the image was resized for the network.
    """
    rows, columns = _find_cells(text_logits > 0)
    width, height = np.divide(stride, scale_factors)
    text_heights = np.exp(log_height[rows, columns].clip(0, 10)) / np.mean(scale_factors)
    return np.stack(
        [(columns + 0.5) * width, (rows + 0.5) * height, text_heights, np.full(len(rows), width * height)], 1
    )


class _ConnectedComponents:
    """The components of the cells whose `probability` exceeds `threshold`. Label 0, the background, has no cells."""

    def __init__(self, probability: np.ndarray, threshold: float, min_cells: int) -> None:
        mask = probability > threshold
        self.count, self.labels = cv2.connectedComponents(mask.view(np.uint8), connectivity=4)
        self.cells = _find_cells(mask)
        self.cell_labels, self.weights = self.labels[self.cells].astype(int), probability[self.cells]
        self.sizes = np.bincount(self.cell_labels, minlength=self.count)
        self.weight_sums = np.bincount(self.cell_labels, self.weights, self.count)
        self.is_large = self.sizes >= max(min_cells, 1)

    def find_parents(self, outer: '_ConnectedComponents') -> np.ndarray:
        """Return the label in `outer`, computed at a lower threshold, that contains each component."""
        parents = np.zeros(self.count, int)
        parents[self.cell_labels] = outer.labels[self.cells]
        return parents


class ProposalGenerator:
    """Proposes the minimum-area rectangle around each connected component of a first-stage map.

    Args:
        source: The map to threshold. 'text' follows the paper, and merges words that touch. 'kernel' uses the
            kernel map and expands each rectangle by the predicted text height.
        threshold: The paper's T_tr: the probability above which a cell belongs to a component.
        stride: Pixels of the network's input per cell.
        min_cells: Components with fewer cells are discarded.
        max_proposals: The maximum per image. The strongest are kept, which bounds the run time on noise.
        weak_threshold: Adds the components at this lower threshold that are new, merge others, or grow much larger.
        strong_threshold: Adds the fragments of each component that splits at this higher threshold.

    The last two give the second stage overlapping alternatives, so they suit a head that has a `check_loss`.
    """

    def __init__(
        self,
        source: Literal['kernel', 'text'] = 'kernel',
        threshold: float = 0.4,
        stride: int = STRIDE,
        min_cells: int = 2,
        max_proposals: int = 3000,
        weak_threshold: float | None = None,
        strong_threshold: float | None = None,
    ) -> None:
        if source not in ('kernel', 'text'):
            raise ValueError(f"source must be 'kernel' or 'text', got {source!r}")
        self.source = source
        self.threshold = threshold
        self.stride = stride
        self.min_cells = min_cells
        self.max_proposals = max_proposals
        self.weak_threshold = weak_threshold
        self.strong_threshold = strong_threshold

    def generate_proposals(self, logits: np.ndarray, log_height: np.ndarray) -> Proposals:
        """Return one image's proposals from the (rows, columns) `logits` of its `source` map and its `log_height`."""
        probability = sigmoid(logits)
        base = _ConnectedComponents(probability, self.threshold, self.min_cells)
        selections = [(base, base.is_large)]
        if self.weak_threshold is not None:
            weak = _ConnectedComponents(probability, self.weak_threshold, self.min_cells)
            parents = base.find_parents(weak)[base.is_large]
            child_counts = np.bincount(parents, minlength=weak.count)
            has_grown = weak.sizes > MIN_GROWTH_RATIO * np.bincount(parents, base.sizes[base.is_large], weak.count)
            is_alternative = (child_counts <= MAX_MERGED_COMPONENTS) & ((child_counts > 1) | has_grown)
            selections.append((weak, weak.is_large & is_alternative))
        if self.strong_threshold is not None:
            strong = _ConnectedComponents(probability, self.strong_threshold, self.min_cells)
            parents = strong.find_parents(base)
            child_counts = np.bincount(parents[strong.is_large], minlength=base.count)
            selections.append((strong, strong.is_large & (child_counts[parents] > 1)))
        selections[1:] = [selection for selection in selections[1:] if selection[1].any()]
        rectangles, scores = zip(
            *(self._fit_rectangles(*selection, log_height) for selection in selections), strict=True
        )
        return Proposals(*(np.concatenate(arrays)[: self.max_proposals] for arrays in (rectangles, scores)))

    def _fit_rectangles(
        self, components: _ConnectedComponents, is_kept: np.ndarray, log_height: np.ndarray
    ) -> Proposals:
        sizes, weight_sums, labels = components.sizes, components.weight_sums, np.flatnonzero(is_kept)
        labels = labels[np.argsort(-weight_sums[labels], kind='stable')[: self.max_proposals]]
        cell_order = np.argsort(components.cell_labels, kind='stable')
        cell_centers = (np.stack(components.cells[::-1], 1)[cell_order] + 0.5) * self.stride
        stops = np.cumsum(sizes)
        point_sets = (cell_centers[stops[label] - sizes[label] : stops[label]] for label in labels)
        rectangles = normalize_rectangles(compute_min_area_rectangles(point_sets))
        rectangles[:, 2:4] += self.stride  # from the cells' centers to their edges
        if self.source == 'kernel':
            weighted_log_heights = components.weights * log_height[components.cells]
            log_height_sums = np.bincount(components.cell_labels, weighted_log_heights, components.count)
            # The bound only affects untrained weights: text is never many times higher than its kernel.
            max_log_heights = np.log(4 / KERNEL_HEIGHT_RATIO * rectangles[:, 3])
            heights = np.exp(np.fmin(log_height_sums[labels] / weight_sums[labels], max_log_heights))
            rectangles[:, 2:4] += heights[:, None] * [2 * KERNEL_END_TRIM_RATIO, 1 - KERNEL_HEIGHT_RATIO]
        return Proposals(rectangles, weight_sums[labels] / sizes[labels])
