"""Tests of tiling, scale estimation and polarity normalization for comic pages."""

import math
from pathlib import Path
from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from comics import make_box
from nask_core import ComicReader
from nask_core.comics.detection import (
    INITIAL_SCALE_TOLERANCE,
    MAX_SCALE_PASSES,
    SCALE_TOLERANCE,
    PageDetector,
    estimate_scale_factor,
    normalize_polarity,
)
from nask_core.detection.resize import ShortSideResizer
from nask_core.detection.tiles import MAX_TILE_SIDE, TILE_MARGIN, merge_tile_detections, plan_tiles
from nask_core.structures.detections import DetectionOutput, Detections


def test_tiling_detects_each_effect_whole_and_exactly_once():
    rng = np.random.default_rng(0)
    for _ in range(60):
        scale_factor = rng.uniform(0.2, 2)
        width, height = (rng.permutation([rng.uniform(700, 4000), rng.uniform(700, 20_000)]) / scale_factor).astype(int)
        side = rng.uniform(20, 1.8 * TILE_MARGIN) / scale_factor
        corners = np.mgrid[
            0 : width - side : 1.7 * TILE_MARGIN / scale_factor + side,
            0 : height - side : 1.3 * side + 150 / scale_factor,
        ]
        effects = [make_box(*corner, side, side) for corner in corners.reshape(2, -1).T]
        tiles, tile_detections = plan_tiles(width, height, scale_factor), []
        for tile in tiles:
            lower, upper = np.transpose([tile.x_span.crop_range, tile.y_span.crop_range])
            assert (upper - lower).max() * scale_factor < MAX_TILE_SIDE + 5
            # A detector also reports the fragments of effects that a tile's edge truncates.
            fragments = [effect.clip(lower, upper) - lower for effect in effects]
            fragments = [fragment for fragment in fragments if np.ptp(fragment, axis=0).min() > 1]
            tile_detections.append(Detections(*(upper - lower), fragments, [0.9] * len(fragments)))
        merged = merge_tile_detections(tiles, tile_detections).vertices
        assert sorted(polygon.round(3).tolist() for polygon in merged) == sorted(
            polygon.round(3).tolist() for polygon in effects
        )


def test_plan_tiles_uses_single_tile_for_page_and_spread():
    assert [len(plan_tiles(width, 1170, 0.7)) for width in (830, 1654)] == [1, 1]


@pytest.mark.parametrize('expected_scale', [0.15, 0.3, 0.7, 1.4, 2.5])
@pytest.mark.parametrize('default_scale', [0.35, 0.7, 3])
def test_estimate_scale_factor_converges_despite_clipped_measurements(expected_scale, default_scale):
    measured_scales = []

    def measure_size_ratio(scale_factor):
        measured_scales.append(scale_factor)
        return np.clip(scale_factor / expected_scale, 1 / 2.5, 2.5)

    error = abs(math.log(estimate_scale_factor(default_scale, 3, measure_size_ratio) / expected_scale))
    assert error <= math.log(SCALE_TOLERANCE if len(measured_scales) > 1 else INITIAL_SCALE_TOLERANCE)
    assert len(measured_scales) <= MAX_SCALE_PASSES


@pytest.mark.parametrize('size_ratio', [1e-9, 1e9, math.nan])
def test_estimate_scale_factor_is_bounded_for_extreme_measurements(size_ratio):
    assert 0.05 < estimate_scale_factor(0.7, 2, lambda scale_factor: size_ratio) <= 2


def test_page_detector_reuses_first_pass_when_small_windows_confirm_its_scale():
    pixel_counts = []

    def detect_nothing(images, scale, min_score):
        height, width = images[0].shape[:2]
        pixel_counts.append(height * width * scale**2)
        size_ratio = 0.6 if len(pixel_counts) == 1 else scale / 0.69
        return [DetectionOutput(Detections(width, height, [], []), np.empty((0, 4)), 576 * size_ratio)]

    resizer = ShortSideResizer(576, min_aspect=1.41)
    PageDetector(SimpleNamespace(resizer=resizer, has_scale_head=True, detect=detect_nothing))(
        np.zeros((1170, 1654, 3), 'u1')
    )
    assert len(pixel_counts) > 2 and sum(pixel_counts) < 1.8 * pixel_counts[0]


@pytest.mark.parametrize('background', [255, 60])
def test_normalize_polarity_gives_same_result_for_page_and_negative(background):
    page = np.full((300, 200, 3), background, np.uint8)
    cv2.circle(page, (100, 150), 70, (0, 0, 0), 2)
    assert np.array_equal(normalize_polarity(page), page)
    assert np.array_equal(normalize_polarity(255 - page), page)


@pytest.mark.one_stack
def test_comic_reader_finds_effects_on_mostly_blank_strip():
    page = cv2.imread(str(Path(__file__).parents[3] / 'samples' / 'comic' / 'page.png'))
    strip = np.vstack([page, np.full((12_000, *page.shape[1:]), 255, np.uint8)])
    assert {word['text'] for word in ComicReader()(strip).words} == {'ドン', 'ザワザワ', 'ぴょん', 'ゴロゴロ'}
