import numpy as np
import pytest

from nask_core.detection.polygon_decoder import PolygonDecoder
from nask_core.detection.proposals import Proposals
from nask_core.geometry.ribbons import KERNEL_END_TRIM_RATIO


def build_center_line(peaks):
    """Return a center line at y = 50 with a column every 10 pixels, a half height of 5, and the given `peaks`."""
    points = 10 * np.arange(len(peaks)) + 50j
    return np.stack([points, *(np.full(len(peaks), value) for value in (5, 1, -1j)), peaks])


def test_decoder_extends_segment_to_threshold_crossings():
    lines = build_center_line([0.1, 0.9, 0.9, 0.9, 0.9, 0.4, 0.1, 0.1])[None]
    ((polygon, score),) = PolygonDecoder(num_points=2).decode_center_lines(lines, np.array([0.8]))
    left, right = 5 - 10 * KERNEL_END_TRIM_RATIO, 48 + 10 * KERNEL_END_TRIM_RATIO
    np.testing.assert_allclose(polygon, [[left, 45], [right, 45], [right, 55], [left, 55]])
    assert score == pytest.approx(0.72)


def test_decoder_ignores_other_segments_and_non_finite_columns():
    decoder, rng = PolygonDecoder(), np.random.default_rng(0)
    lines = np.array([build_center_line(rng.uniform(0.3, 1, 24)) for _ in range(20)])
    lines[:, 0] += rng.normal(0, 2, (20, 24)) * 1j
    lines[::2, :4, 7] = np.nan
    segments = decoder.find_segments(lines)
    polygons = decoder.decode_segments(lines, segments)
    assert len(polygons) > 40 and np.isfinite(polygons).all()
    np.testing.assert_allclose(polygons, [decoder.decode_segments(lines, segment[None])[0] for segment in segments])


@pytest.mark.parametrize(('min_score', 'expected_count'), [(0, 4), (0.3, 3), (0.9, 2)])
def test_second_stage_skips_only_weak_proposals_below_min_score(min_score, expected_count):
    proposals = Proposals(np.tile([50.0, 50, 40, 10, 0], (4, 1)), np.array([0.25, 0.35, 0.5, 0.95]))
    roi_counts = []

    def run_second_stage(rois):
        roi_counts.append(len(rois))
        return np.array([build_center_line(np.zeros(8))] * len(rois))

    assert PolygonDecoder().decode_proposals(proposals, run_second_stage, min_score) == []
    assert roi_counts == [expected_count]
