import cv2
import numpy as np
import pytest

from nask_core import InputError, crop_words
from shapes import BOX, REPAIRABLE_POLYGONS, ZERO_AREA_POLYGONS, make_curved_polygon


def test_crop_words_rectifies_curved_word_left_to_right():
    for _ in range(20):
        image = np.zeros((400, 400, 3), np.uint8)
        ring = make_curved_polygon(
            (200, 200), 200, 40, np.random.uniform(-2, 2), np.random.uniform(-1, 1), point_count=9
        )
        cv2.fillPoly(image, [ring.round().astype(np.int32)], (255, 255, 255))
        cv2.circle(image, ((ring[1] + ring[-2]) / 2).round().astype(int), 8, (0, 0, 255), -1)
        (crop,) = crop_words(image, [np.roll(ring, np.random.randint(18), 0)[:: np.random.choice([1, -1])]], 50)
        assert crop.shape[:2] == (50, pytest.approx(212, abs=4))
        assert crop[8:42, 10:-10, 2].min() > 200
        assert max(crop[:2].max(), crop[-2:].max(), crop[:, :2].max(), crop[:, -2:].max()) < 60  # the margin
        assert crop[25, 31].tolist() == [0, 0, 255]


def test_crop_words_keeps_scale_and_antialiases_when_downscaling():
    image = np.tile(np.uint8([[0], [255]]), (500, 2000))
    assert crop_words(image, [BOX])[0].shape == (30, 87, 3)
    assert np.ptp(crop_words(image, [[200, 200, 1800, 200, 1800, 800, 200, 800]], 32)[0]) < 10


def test_crop_words_handles_degenerate_and_out_of_bounds_polygons(badge):
    out_of_bounds = [[-50, -50, 40, -50, 40, 9, -50, 9], [5000, 0, 1e6, 0, 1e6, 20, 5000, 20]]
    assert all(
        crop.size and len(crop) == 32 for crop in crop_words(badge, [*REPAIRABLE_POLYGONS.values(), *out_of_bounds], 32)
    )
    for polygon in ZERO_AREA_POLYGONS.values():
        with pytest.raises(InputError, match='enclose an area'):
            crop_words(badge, [polygon])
