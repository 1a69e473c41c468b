"""Decodes the second stage's center lines into polygons: Equation 9 of the NASK paper. R is the number of RoIs."""

from collections.abc import Callable, Iterator

import numpy as np

from nask_core.detection.fox_maps import PEAK_ROW, sigmoid
from nask_core.detection.proposals import Proposals
from nask_core.geometry.polygons import apply_polygon_nms, clip_to_image, to_ring, to_shapes
from nask_core.geometry.rectangles import to_rois
from nask_core.geometry.ribbons import KERNEL_END_TRIM_RATIO, ribbons_to_polygons
from nask_core.structures.detections import Detections

ROI_BATCH_SIZE = 128  # bounds the second stage's memory on a dense page
DEFAULT_SCORE_THRESHOLD = 0.5
# A region can outscore its proposal only through the predicted quality. On validation data, no proposal below this
# score and below the threshold gave a region.
MAX_SKIPPED_PROPOSAL_SCORE = 0.4

ScoredPolygon = tuple[np.ndarray, float]  # (n, 2) vertices in pixels of the network's input, and a score


class PolygonDecoder:
    """Splits each RoI's center line into segments, and places fiducial points above and below each.

    Args:
        num_points: The paper's n: center points per region, both ends included.
        centre_line_threshold: The paper's T_tcl: the probability above which a column belongs to a segment.
        score_threshold: Regions with a lower score are discarded.
        max_shared: The NMS threshold, as intersection area over the smaller polygon's area.
        tolerance: The Douglas-Peucker tolerance, in pixels of the image. Simplification can only lose accuracy.
        check_weight: The exponent of the predicted quality in the score's geometric mean, if the head predicts one.
    """

    def __init__(
        self,
        num_points: int = 8,
        centre_line_threshold: float = 0.5,
        score_threshold: float | None = None,
        max_shared: float = 0.6,
        tolerance: float = 0.25,
        check_weight: float = 0.7,
    ) -> None:
        if num_points < 2:
            raise ValueError(f'num_points must be at least 2, got {num_points}')
        self.num_points = num_points
        self.center_line_threshold = centre_line_threshold
        self.max_overlap_ratio = max_shared
        self.tolerance = tolerance
        self.quality_weight = check_weight
        self.configured_threshold = score_threshold

    @property
    def threshold(self) -> float:
        """Return the model's score threshold."""
        return DEFAULT_SCORE_THRESHOLD if self.configured_threshold is None else self.configured_threshold

    @property
    def min_score(self) -> float:
        """Return the score threshold that applies when a caller passes none."""
        return self.threshold

    def decode_proposals(
        self,
        proposals: Proposals,
        run_second_stage: Callable[[np.ndarray], np.ndarray],
        min_score: float | None = None,
    ) -> list[ScoredPolygon]:
        """Return the polygons in `proposals` that score at least `min_score`.

        `run_second_stage` maps (R, 6) RoIs to the output of `reduce_to_center_lines`.
        """
        proposals = self.select_proposals(proposals, min_score)
        scored_polygons: list[ScoredPolygon] = []
        for start in range(0, len(proposals.scores), ROI_BATCH_SIZE):
            batch = slice(start, start + ROI_BATCH_SIZE)
            center_lines = run_second_stage(to_rois([proposals.rectangles[batch]]))
            scored_polygons += self.decode_center_lines(center_lines, proposals.scores[batch], min_score)
        return scored_polygons

    def select_proposals(self, proposals: Proposals, min_score: float | None = None) -> Proposals:
        """Return `proposals` without those that are too weak for their regions to reach `min_score`."""
        threshold = min(self.min_score if min_score is None else min_score, MAX_SKIPPED_PROPOSAL_SCORE)
        return proposals.select_rows(proposals.scores >= threshold)

    def decode_center_lines(
        self, center_lines: np.ndarray, proposal_scores: np.ndarray, min_score: float | None = None
    ) -> Iterator[ScoredPolygon]:
        """Yield a polygon for each segment of the (R, 5 or 6, columns) `center_lines` that scores at least `min_score`.

        A score combines the segment's mean probability, its RoI's entry in `proposal_scores`, and any quality logit.
        """
        if min_score is None:
            min_score = self.min_score  # read once, since it may be a GPU buffer
        segments = self.find_segments(center_lines)
        scores = self._score_segments(center_lines, segments, proposal_scores)
        is_kept = scores >= min_score
        yield from zip(self.decode_segments(center_lines, segments[is_kept]), scores[is_kept].tolist(), strict=True)

    def find_segments(self, center_lines: np.ndarray) -> np.ndarray:
        """Return (S, 3): the RoI index, start column and exclusive stop column of each segment of `center_lines`."""
        is_text = (center_lines[:, PEAK_ROW].real > self.center_line_threshold) & np.isfinite(center_lines).all(1)
        transitions = np.diff(is_text.view(np.int8), prepend=0, append=0)
        (roi_indices, starts), (_, stops) = np.nonzero(transitions > 0), np.nonzero(transitions < 0)
        is_long_enough = stops - starts >= max(center_lines.shape[2] / 12, 2)  # bounds the segment count on noise
        return np.stack([roi_indices, starts, stops], 1)[is_long_enough]

    def decode_segments(self, center_lines: np.ndarray, segments: np.ndarray) -> np.ndarray:
        """Return the (S, 2 * num_points, 2) polygons around the `segments` of `center_lines`; see `find_segments`."""
        roi_indices, starts, stops = segments.T[..., None]
        # The columns outside a segment repeat its ends, so that all segments have the same length.
        columns = np.arange(center_lines.shape[2]).clip(starts, stops - 1)
        centers, scales, thetas, phis = (
            center_lines[roi_indices, row, columns].astype(np.complex128) for row in range(PEAK_ROW)
        )
        arc_lengths = np.abs(np.diff(centers, prepend=centers[:, :1])).cumsum(1)
        lengths = arc_lengths[:, -1:]

        # Each end is extended by the length that the training target trims, and up to the threshold crossing.
        trims = KERNEL_END_TRIM_RATIO * np.minimum(
            2 * scales[:, [0, -1]].real, lengths / (1 - 2 * KERNEL_END_TRIM_RATIO)
        )
        extensions = trims + self._locate_threshold_crossings(center_lines, segments) * lengths / (stops - starts - 1)
        positions = np.linspace(-extensions[:, 0], lengths[:, 0] + extensions[:, 1], self.num_points, axis=1)
        extrapolation = positions - positions.clip(0, lengths)
        directions = np.exp(1j * np.angle(np.where(extrapolation < 0, thetas[:, :1], thetas[:, -1:])))

        geometry = np.stack([centers, scales.real * np.exp(1j * np.angle(phis))])
        center_points, half_heights = _interpolate_rows(positions, arc_lengths, geometry)
        chains = (center_points + extrapolation * directions)[:, None] + [[1], [-1]] * half_heights[:, None]
        return ribbons_to_polygons(np.stack([chains.real, chains.imag], -1))

    def finalize_detections(
        self, scored_polygons: list[ScoredPolygon], width: int, height: int, scale_factors: tuple[float, float] = (1, 1)
    ) -> Detections:
        """Return `scored_polygons` as valid polygons in a `width` x `height` image, after clipping and NMS.

        `scale_factors` are the x and y factors by which that image was resized for the network.
        """
        shapes = to_shapes([points / scale_factors for points, _ in scored_polygons])
        shapes = clip_to_image(shapes, width, height, self.tolerance)
        scores = np.array([score for _, score in scored_polygons], dtype=np.float32)
        rings = {index: to_ring(shapes[index]) for index in apply_polygon_nms(shapes, scores, self.max_overlap_ratio)}
        polygons = {index: ring for index, ring in rings.items() if ring is not None}
        return Detections(width, height, list(polygons.values()), scores[list(polygons)].tolist())

    def _score_segments(
        self, center_lines: np.ndarray, segments: np.ndarray, proposal_scores: np.ndarray
    ) -> np.ndarray:
        roi_indices, starts, stops = segments.T
        columns = np.arange(center_lines.shape[2])
        is_inside = (columns >= starts[:, None]) & (columns < stops[:, None])
        values = center_lines[roi_indices, PEAK_ROW:].real
        mean_peaks, *quality_logits = values.mean(2, np.float64, where=is_inside[:, None]).T
        scores = mean_peaks * proposal_scores[roi_indices]
        if not quality_logits:
            return scores
        return scores ** (1 - self.quality_weight) * sigmoid(quality_logits[0]) ** self.quality_weight

    def _locate_threshold_crossings(self, center_lines: np.ndarray, segments: np.ndarray) -> np.ndarray:
        """Return (S, 2): the distance in columns from each end of `segments` to where the peak meets the threshold."""
        peaks, roi_indices = center_lines[:, PEAK_ROW].real, segments[:, :1]
        end_columns = segments[:, 1:] - [0, 1]
        end_peaks = peaks[roi_indices, end_columns]
        drops = end_peaks - peaks[roi_indices, (end_columns + np.array([-1, 1])).clip(0, peaks.shape[1] - 1)]
        fractions = np.full(drops.shape, 0.5)  # at the edge of the RoI
        return np.divide(end_peaks - self.center_line_threshold, drops, out=fractions, where=drops > 0).clip(max=1)


def _interpolate_rows(positions: np.ndarray, knots: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return `np.interp` of each row: (..., S, n) for (S, n) `positions`, (S, K) `knots` and (..., S, K) `values`."""
    rows = np.arange(len(knots))[:, None]
    right = (knots[:, None] <= positions[..., None]).sum(2).clip(1, knots.shape[1] - 1)
    offsets, widths = positions - knots[rows, right - 1], knots[rows, right] - knots[rows, right - 1]
    weights = np.divide(offsets, widths, out=np.zeros_like(offsets), where=widths > 0).clip(0, 1)
    return values[..., rows, right - 1] * (1 - weights) + values[..., rows, right] * weights
