import numpy as np

from comics import make_box
from nask_core.comics.charset import Charset
from nask_core.structures.page import Page
from nask_core.visualization.captions import load_caption_font
from nask_core.visualization.links import ARROW_COLOR, MAX_BLANK_SIDE, draw_links

PAGE = Page((make_box(50, 180, 40, 40), make_box(500, 180, 40, 40)), ('ド', 'ン'), (600, 400))


def test_caption_font_covers_charset():
    def render_glyph(character):
        return bytes(load_caption_font(24).getmask(character))

    missing_glyph = render_glyph('\U0001f600')
    assert not [
        character for character in [*Charset().characters, *'轟音é'] if render_glyph(character) in (missing_glyph, b'')
    ]


def test_draw_links_points_arrow_at_next_region():
    for link, expected_x in (((0, 1), 520), ((1, 0), 70)):
        rows, columns = np.nonzero((draw_links(PAGE, [link]) == ARROW_COLOR).all(2))
        arrowhead_columns = columns[rows > 203]
        assert abs(arrowhead_columns.mean() - expected_x) < 15


def test_draw_links_limits_canvas_size():
    page = Page((make_box(-1e8, 5, 9e8, 9),), ('two\nlines' * 1000,))
    assert max(draw_links(page, []).shape) <= MAX_BLANK_SIDE + 1
    assert draw_links(page, [], np.zeros((50, 60, 3), np.uint8)).shape == (50, 60, 3)


def test_draw_links_captions_regions_outside_image_without_changing_it():
    image = np.full((60, 80, 3), 90, np.uint8)
    page = Page((make_box(70, 0, 9, 9), make_box(0, 500, 9, 9)), ('ドン', 'ン'))
    caption = draw_links(page, [], image)[:20, 50:]
    assert (caption == 255).all(2).any() and (caption < 40).all(2).any()
    assert (image == 90).all()
