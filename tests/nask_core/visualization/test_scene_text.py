from itertools import pairwise

import cv2
import numpy as np
import pytest
from fontTools.ttLib import TTFont

from comics import make_box
from nask_core.scene_text.ppocr import PPOCRRecognizer
from nask_core.structures.scene_text import SceneText, TextLine
from nask_core.visualization.fonts import SCENE_TEXT_FONT_PATH
from nask_core.visualization.glyphs import render_glyph
from nask_core.visualization.scene_text import LEGIBLE_FONT_SIZE, MAX_AREA, MAX_SIDE, draw_scene_text


def draw_line(words, line_polygon=None, width=400, height=300):
    """Return the visualization of a gray image with one line of (text, polygon) `words`."""
    texts, polygons = [text for text, _ in words], [np.ravel(polygon).tolist() for _, polygon in words]
    outline = polygons[0] if line_polygon is None else np.ravel(line_polygon).tolist()
    line = TextLine(text=' '.join(texts), regions=list(range(len(words))), polygon=outline, confidence=1)
    scene_text = SceneText(width, height, polygons, [1] * len(words), texts, [1] * len(words), [line])
    return draw_scene_text(np.full((height, width, 3), 150, np.uint8), scene_text)


def extract_text_mask(visualization):
    """Return the dark pixels of the panel on the right."""
    return (np.hsplit(visualization, 2)[1].max(2) < 120).astype(np.uint8)


def list_component_boxes(mask):
    """Return the x, y, width and height of the connected components of `mask`, from left to right."""
    return sorted(cv2.connectedComponentsWithStats(mask)[2][1:, :4].tolist())


def test_font_covers_default_recognizer():
    pytest.importorskip('rapidocr', reason='needs the read extra')
    charset = ''.join(PPOCRRecognizer().charset)
    assert len(charset) > 18_000
    assert not set(map(ord, charset)) - TTFont(SCENE_TEXT_FONT_PATH).getBestCmap().keys()


def test_render_glyph_draws_distinct_glyphs():
    characters = '欢鸭请體働あaéЖ한∮😀𠴰\U0010ffff'  # the last has no glyph
    masks = [render_glyph(character, 24) for character in characters]
    assert all(mask.any() for mask in masks)
    assert len({mask.tobytes() for mask in masks}) == len(characters)


def test_text_is_positioned_in_panel_and_does_not_cover_image():
    visualization = draw_line([('欢迎光临', make_box(100, 50, 120, 30))])
    assert visualization.shape == (300, 800, 3)
    assert cv2.boundingRect(extract_text_mask(visualization)) == pytest.approx((100, 50, 120, 30), abs=4)
    is_changed = (visualization[:, :400] != 150).any(2)
    assert cv2.boundingRect(is_changed.astype(np.uint8)) == pytest.approx((100, 50, 120, 30), abs=4)
    assert not is_changed[53:77, 103:217].any()


def test_words_stay_apart_where_polygons_overlap():
    words = [('HH', make_box(x, 50, 60, 60)) for x in (20, 65, 110)]
    boxes = list_component_boxes(extract_text_mask(draw_line(words, make_box(20, 50, 150, 60))))
    gaps = [second[0] - first[0] - first[2] for first, second in pairwise(boxes)]
    assert len(gaps) == 5
    assert min(gaps[1::2]) > 2 * max(gaps[::2])


def test_word_wider_than_its_polygon_stays_inside_image():
    words = [('HHH', make_box(0, 50, 30, 40)), ('H', make_box(40, 50, 150, 40))]
    assert len(list_component_boxes(extract_text_mask(draw_line(words, make_box(0, 50, 190, 40))))) == 4


def test_table_cells_keep_their_columns():
    words = [('H', make_box(x, 50, 24, 30)) for x in (20, 200, 340)]
    boxes = list_component_boxes(extract_text_mask(draw_line(words, make_box(20, 50, 344, 30))))
    assert [x + width / 2 for x, _, width, _ in boxes] == pytest.approx([32, 212, 352], abs=2)


@pytest.mark.parametrize(
    ('text', 'box', 'is_upright'),
    [('I', (50, 20, 10, 40), True), ('IIII', (50, 20, 40, 160), True), ('I' * 12, (50, 20, 40, 160), False)],
    ids=['lone character', 'column', 'rotated word'],
)
def test_tall_region_orientation(text, box, is_upright):
    boxes = list_component_boxes(extract_text_mask(draw_line([(text, make_box(*box))])))
    assert [height > width for _, _, width, height in boxes] == [is_upright] * len(text)


def test_curved_text_follows_its_polygon():
    arc = np.exp(1j * np.linspace(-2.9, -0.25, 12))
    points = 200 + 220j + np.concatenate([160 * arc, 125 * arc[::-1]])
    rows, columns = np.nonzero(extract_text_mask(draw_line([('HARBOURCOFFEE', np.c_[points.real, points.imag])])))
    radii = np.hypot(columns - 200, rows - 220)
    assert 125 < radii.min() < radii.max() < 160
    assert np.ptp(columns) > 220


def test_small_text_is_upscaled():
    ((*_, height),) = list_component_boxes(extract_text_mask(draw_line([('国', make_box(50, 50, 7, 7))])))[:1]
    assert height > 0.75 * LEGIBLE_FONT_SIZE


def test_upscaling_stops_at_max_side():
    assert draw_line([('small', make_box(5, 5, 12, 5))], width=6000, height=30).shape == (80, MAX_SIDE, 3)


@pytest.mark.parametrize(('text_height', 'expected_area'), [(100, MAX_AREA), (12, 3000 * 2500)])
def test_large_image_is_downscaled_only_while_legible(text_height, expected_area):
    visualization = draw_line([('word', make_box(5, 5, 4 * text_height, text_height))], width=3000, height=2500)
    assert visualization[..., 0].size == pytest.approx(2 * expected_area, rel=0.01)


def test_image_without_text_gets_blank_panel():
    visualization = draw_scene_text(np.zeros((20, 30, 3), np.uint8), SceneText(30, 20, [], [], [], [], []))
    assert (visualization[:, 31:] == 255).all()


def test_random_polygons_at_image_border_do_not_raise():
    rng = np.random.default_rng(0)
    for _ in range(60):
        words = [
            ('W字.' * rng.integers(1, 9), rng.uniform(-20, 60, (rng.integers(3, 9), 2)).clip(0, 40))
            for _ in range(rng.integers(1, 4))
        ]
        assert draw_line(words, width=40, height=40).any()
