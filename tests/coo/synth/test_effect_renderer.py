"""Test the rendering of single sound effects."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
import shapely

from comics import make_box
from coo.synth.effect_renderer import EffectRenderer
from coo.synth.fill_style import FillStyle
from nask_core.comics.charset import Charset
from nask_core.synth.random_generator import RandomGenerator
from nask_core.visualization.fonts import FONT_PATH
from shapes import make_curved_polygon


@pytest.mark.parametrize('fonts', [[], [FONT_PATH]], ids=['skeletons', 'font'])
def test_render_effect_keeps_every_character_inside_its_polygon(fonts, monkeypatch):
    # Balloons, occluders and halos change pixels outside the glyphs.
    monkeypatch.setattr('coo.synth.effect_renderer.OCCLUSION_PROBABILITY', 0)
    sample_style = FillStyle.sample_style
    monkeypatch.setattr(FillStyle, 'sample_style', lambda *args: replace(sample_style(*args), halo_width=0))
    renderer, rng = EffectRenderer(fonts), RandomGenerator(0)
    for character in Charset().characters:
        image = np.full((200, 200), 128, np.uint8)
        polygon = make_curved_polygon((100, 100), 110, 55, rng.uniform(-1, 1), rng.uniform(-3, 3))
        shape = shapely.Polygon(
            renderer.render_effect(image, f'ド{character}', polygon, rng, balloon_probability=0).polygon
        )
        rows, columns = np.nonzero(cv2.absdiff(image, np.full_like(image, 128)) > 40)
        assert len(rows) > 40
        assert shape.is_valid
        assert shapely.contains_xy(shape.buffer(4), columns, rows).mean() > 0.97


def test_render_effect_rotates_long_vowel_mark_in_vertical_text():
    for polygon, long_axis in ((make_box(20, 80, 160, 40), 0), (make_box(80, 20, 40, 160), 1)):
        effect = EffectRenderer().render_effect(np.zeros((200, 200), np.uint8), 'ー', polygon, RandomGenerator(0))
        assert np.ptp(effect.polygon, axis=0).argmax() == long_axis


@pytest.mark.parametrize(
    ('text', 'polygon'),
    [('ド\U0001f600', make_box(9, 9, 60, 30)), ('', make_box(9, 9, 60, 30)), ('ド', make_box(9, 9, 0, 0))],
    ids=['missing_glyph', 'empty_text', 'empty_polygon'],
)
def test_render_effect_returns_none_and_keeps_image_for_unrenderable_input(text, polygon):
    image = np.full((80, 80), 128, np.uint8)
    assert EffectRenderer().render_effect(image, text, polygon, RandomGenerator(0)) is None
    assert (image == 128).all()


def test_render_effect_mask_tightly_covers_dark_pixels():
    fractions = []
    for seed in range(30):
        image, polygon = np.full((200, 300), 255, np.uint8), make_box(40, 50, 220, 100)
        mask = EffectRenderer().render_effect(image, 'ドン', polygon, RandomGenerator(seed), with_mask=True).mask > 127
        is_dark = image < 128
        fractions.append(((mask & is_dark).sum() / max(is_dark.sum(), 1), mask.mean()))
    recall, area_fraction = np.median(fractions, 0)
    assert recall == 1
    assert area_fraction < 0.2
