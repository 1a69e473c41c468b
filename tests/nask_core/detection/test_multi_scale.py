"""The default settings detect text of any size. The images are synthetic."""

import cv2
import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont

from detection_metrics import compute_hmean
from nask_core import Detector
from nask_core.detection import tiles
from nask_core.geometry.polygons import to_shape
from nask_core.synth.screenshots import render_screenshots


@pytest.fixture
def detector():
    """Return a detector that appends the pixel count of each inference pass to `pass_areas`."""
    detector = Detector()
    run_stages, detector.pass_areas = detector.backend.run_stages, []

    def record_pass(network_input, *arguments):
        detector.pass_areas.append(network_input.size / 3)
        return run_stages(network_input, *arguments)

    detector.backend.run_stages = record_pass
    return detector


def render_small_text_page(size, origin):
    screenshot, ground_truth = next(render_screenshots((420, 200), 12, 'formatstrings'))
    page = np.full((*size[::-1], 3), 255, np.uint8)
    page[origin[1] : origin[1] + 200, origin[0] : origin[0] + 420] = screenshot
    return page, [polygon + origin for polygon in ground_truth.polygons]


def test_detector_runs_single_pass_at_default_scale(detector, badge):
    assert detector(badge) == Detector(short_side=640)(badge)
    assert len(detector.pass_areas) == 1


@pytest.mark.parametrize('origin', [(0, 0), (700, 500), (1500, 880)])
def test_upscaled_pass_covers_only_small_text(detector, origin):
    page, ground_truth = render_small_text_page((1920, 1080), origin)
    polygons = detector(page).polygons
    assert compute_hmean((ground_truth, polygons)) > 0.85
    assert sum(detector.pass_areas[1:]) < 1.5 * detector.pass_areas[0]
    assert all(to_shape(polygon).is_valid and min(polygon) >= 0 for polygon in polygons)


def test_short_side_disables_multi_scale_inference():
    page, ground_truth = render_small_text_page((1920, 1080), (700, 500))
    assert compute_hmean((ground_truth, Detector(short_side=480)(page).polygons)) < 0.5


def test_min_score_applies_to_upscaled_passes():
    page, _ = render_small_text_page((1920, 1080), (700, 500))
    assert Detector(min_score=1)(page).polygons == []


def test_upscaled_pass_keeps_large_words(detector, badge):
    page, ground_truth = render_small_text_page((1920, 1080), (920, 300))
    page[:640, :900] = cv2.imread(str(badge))
    badge_polygons = [polygon for polygon in detector(page).polygons if max(polygon[::2]) < 900]
    assert compute_hmean((Detector()(badge).polygons, badge_polygons)) == 1
    assert compute_hmean((ground_truth, detector(page).polygons)) > 0.8


@pytest.mark.parametrize('font_size', [24, 100, 900])
@pytest.mark.parametrize('text', ['EXIT', 'Riverside'])
def test_downscaled_pass_detects_word_that_fills_image(detector, text, font_size):
    font = ImageFont.load_default(font_size)
    left, top, right, bottom = font.getbbox(text)
    margin = font_size // 10
    image = Image.new('RGB', (right - left + 2 * margin, bottom - top + 2 * margin), '#204060')
    ImageDraw.Draw(image).text((margin - left, margin - top), text, 'white', font)
    width, height = image.size
    assert compute_hmean(([[0, 0, width, 0, width, height, 0, height]], detector(image).polygons)) == 1


def test_empty_first_pass_on_large_page_is_repeated_at_higher_scale(detector):
    page, ground_truth = render_small_text_page((1900, 1900), (700, 500))
    run_stages = detector.backend.run_stages

    def blank_first_pass(network_input, *arguments):  # as a whole page of small print appears to the network
        return run_stages(network_input if detector.pass_areas else np.full_like(network_input, 255), *arguments)

    detector.backend.run_stages = blank_first_pass
    assert compute_hmean((ground_truth, detector(page).polygons)) > 0.85


def test_proposal_filters_save_rois_and_keep_result(monkeypatch):
    monkeypatch.setattr(tiles, 'MAX_TILE_SIDE', 400)
    monkeypatch.setattr(tiles, 'TILE_MARGIN', 100)
    page, _ = render_small_text_page((1920, 1080), (1500, 0))
    detector, roi_counts = Detector(), []
    decoder, run_stages = detector.backend.polygon_decoder, detector.backend.run_stages
    decode_proposals = decoder.decode_proposals

    def count_rois(proposals, *arguments):
        roi_counts.append(len(proposals.scores))
        return decode_proposals(proposals, *arguments)

    decoder.decode_proposals = count_rois
    detections, filtered_counts = detector(page), roi_counts.copy()
    roi_counts.clear()
    detector.backend.run_stages = lambda *arguments: run_stages(*arguments[:-1], None)
    assert compute_hmean((detector(page).polygons, detections.polygons)) == 1
    assert filtered_counts[0] < 0.2 * roi_counts[0]
    assert sum(filtered_counts[1:]) < 0.9 * sum(roi_counts[1:])
