"""Tests of reading comic pages that are not upright."""

import json
from pathlib import Path
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont

from comics import make_box
from nask_core import ComicReader
from nask_core.comics.masks import fill_polygon
from nask_core.comics.orientation import estimate_quarter_turns, find_dialogue_glyphs
from nask_core.geometry.quarter_turns import rotate_image, rotate_polygon
from nask_core.structures.recognition import RecognitionResult
from nask_core.visualization.fonts import FONT_PATH

PAGE = Path(__file__).parents[3] / 'samples' / 'comic' / 'page.png'


@pytest.mark.parametrize('quarter_turns', range(-1, 5))
def test_rotate_polygon_follows_rotate_image(quarter_turns):
    image, polygon = np.zeros((30, 50), np.uint8), make_box(5, 3, 10, 6)
    image[3:9, 5:15] = 255
    rotated = rotate_polygon(polygon, (50, 30), quarter_turns)
    assert cv2.boundingRect(rotate_image(image, quarter_turns)) == (*rotated.min(0), *np.ptp(rotated, axis=0))


@pytest.mark.parametrize('scale_factor', [1, 4])
def test_find_dialogue_glyphs_returns_characters_and_direction(scale_factor):
    page = Image.new('RGB', (400, 500), 'white')
    for index, character in enumerate('のあすまんるのあすまんる'):
        position = 300 - 40 * (index // 6), 100 + 22 * (index % 6)
        ImageDraw.Draw(page).text(position, character, 'black', ImageFont.truetype(FONT_PATH, 22), 'mm')
    image = cv2.resize(np.array(page), None, fx=scale_factor, fy=scale_factor)
    glyphs, direction = find_dialogue_glyphs(image)
    assert (direction, find_dialogue_glyphs(rotate_image(image, 1))[1]) == ('columns', 'rows')
    assert len(glyphs) > 6 and all(image[fill_polygon(image[..., 0] * 0, glyph) > 0].mean() < 220 for glyph in glyphs)


def estimate_from_markers(marker_turns, scores=()):
    """Return the estimate and the number of recognitions, for regions that are legible after `marker_turns`."""
    tile, recognition_count = np.full((100, 100, 3), 255, np.uint8), 0
    tile[40:45, 40:45] = 0

    def recognize_batch(image, polygons):
        nonlocal recognition_count
        recognition_count += 1
        left, top = polygons[0].min(0).astype(int)
        return [RecognitionResult('ド', 0.8 if image[top + 2, left + 2, 0] == 0 else 0.1)]

    image = np.hstack([rotate_image(tile, -quarter_turns) for quarter_turns in marker_turns])
    polygons = [make_box(100 * index + 40, 40, 20, 20) for index in range(len(marker_turns))]
    backend = SimpleNamespace(recognize_batch=recognize_batch, max_aspect_ratio=None)
    return estimate_quarter_turns(backend, image, polygons, scores), recognition_count


@pytest.mark.parametrize(
    ('marker_turns', 'expected'),
    [([0, 0], 0), ([1, 1], 1), ([2, 2], 2), ([3, 1, 3, 3], 3), ([1], 0), ([1, 0, 1, 0], 0)],
)
def test_estimate_quarter_turns_requires_agreement_of_several_regions(marker_turns, expected):
    assert estimate_from_markers(marker_turns)[0] == expected


def test_estimate_quarter_turns_recognizes_nothing_on_confident_page():
    assert estimate_from_markers([0] * 4, [0.2, 0.9, 0.9, 0.9]) == (0, 0)


@pytest.mark.one_stack
def test_comic_reader_reads_sideways_page_in_input_coordinates(tmp_path):
    reader, quarter_turns = ComicReader(threads=1), 1
    upright_result, image = reader(PAGE), rotate_image(cv2.imread(str(PAGE)), quarter_turns)
    result = reader(image)
    assert result.words == upright_result.words and result.page.size == image.shape[1::-1]
    for actual, upright in zip(result.page.polygons, upright_result.page.polygons, strict=True):
        assert np.array_equal(actual, rotate_polygon(upright, upright_result.page.size, quarter_turns))

    cv2.imwrite(str(tmp_path / 'page.png'), image)
    (tmp_path / 'preds').mkdir()
    (tmp_path / 'preds' / 'page.png.json').write_text(json.dumps({'polygons': result.polygons}))
    ((_, _, given_result),) = reader.stream([tmp_path / 'page.png'], regions=tmp_path / 'preds')
    assert given_result.words == result.words and given_result.polygons == result.polygons
