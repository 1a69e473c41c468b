"""Tests of the reading order of words."""

import random
from itertools import pairwise

import cv2
import numpy as np
import pytest

from comics import make_box
from nask_core.comics.reading_order import sort_in_reading_order
from nask_core.results.merging import apply_saved_order


def render_page(panels, size=(1170, 826), background=255):
    image = np.full(size, background, np.uint8)
    for panel in panels:
        cv2.fillPoly(image, [np.int32(panel)], 215)
        cv2.polylines(image, [np.int32(panel)], True, 0, 3)
    return image


def assert_reading_order(image, centers, left_to_right=False):
    order = random.sample(range(len(centers)), len(centers))
    polygons = [make_box(centers[index][0] - 15, centers[index][1] - 15, 30, 30) for index in order]
    words = sort_in_reading_order([(index,) for index in range(len(order))], polygons, image, left_to_right)
    assert [order[index] for (index,) in words] == sorted(order)


def sample_panels():
    """Yield the panels of a random grid from the top right. Some rows' first panels are split in two."""
    row_edges = np.linspace(50, 1120, random.randint(2, 4))
    for top, bottom in pairwise(row_edges):
        column_edges = np.linspace(780, 40, random.randint(2, 4))
        for column, (right, left) in enumerate(pairwise(column_edges)):
            is_split = len(column_edges) > 2 and column == 0 and random.random() < 0.5
            tops = np.linspace(top, bottom, 2 + is_split)
            yield from (make_box(left + 6, y + 10, right - left - 12, tops[1] - top - 20) for y in tops[:-1])


@pytest.mark.parametrize('background', [255, 0])
def test_reading_order_follows_panel_rows_for_any_word_position(background):
    for _ in range(12):
        panels = list(sample_panels())
        centers = [np.random.uniform(panel.min(0) + 20, panel.max(0) - 20) for panel in panels]
        image = render_page(panels, background=background)
        assert_reading_order(image, centers)
        assert_reading_order(image[:, ::-1], [(826 - x, y) for x, y in centers], left_to_right=True)


def test_reading_order_splits_at_slanted_gutter_crossed_by_balloon():
    image = render_page(
        [[(40, 50), (780, 50), (780, 700), (40, 450)], [(40, 475), (780, 725), (780, 1120), (40, 1120)]]
    )
    cv2.circle(cv2.circle(image, (400, 580), 70, 255, -1), (400, 580), 70, 0, 2)
    assert_reading_order(image, [(720, 620), (80, 400), (720, 800), (90, 560)])


def test_reading_order_traverses_spread_page_by_page():
    page = render_page([make_box(40, 50, 740, 500), make_box(40, 580, 740, 540)])
    assert_reading_order(np.hstack([page, page]), [(1200, 200), (1200, 900), (400, 200), (400, 900)])


@pytest.mark.parametrize('size', [(1, 1), (900, 600), (3, 5000)])
def test_reading_order_starts_at_top_right_without_panels(size):
    assert_reading_order(np.full(size, 255, np.uint8), [(500, 100), (200, 120), (300, 700)])


def test_apply_saved_order_inserts_new_word_after_its_predecessor():
    assert apply_saved_order([(4,), (0,), (3,), (1, 2)], [1, 2, 0]) == [(4,), (1, 2), (0,), (3,)]
