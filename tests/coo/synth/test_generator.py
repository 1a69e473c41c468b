"""Test the generation of pages, patches and crops."""

import pickle

import cv2
import numpy as np
import pytest
import shapely

from comics import make_box
from coo.synth import ComicGenerator
from nask_core.errors import InputError
from nask_core.structures.page import Page
from nask_core.synth.random_generator import RandomGenerator
from nask_core.visualization.fonts import FONT_PATH
from shapes import compute_polygon_iou

LAYOUT = Page(
    (make_box(40, 40, 90, 100), make_box(300, 60, 80, 90), make_box(520, 80, 50, 220)),
    ('ド', 'ン', 'ざわ・・・'),
    (700, 500),
    ((0, 1),),
)


def test_generate_page_preserves_layout_and_links():
    image, page = ComicGenerator([LAYOUT]).generate_page(0)
    assert (image.shape, page.texts, page.links) == ((500, 700), LAYOUT.texts, LAYOUT.links)
    pairs = zip(page.polygons, LAYOUT.polygons, strict=True)
    assert min(compute_polygon_iou(actual, expected) for actual, expected in pairs) > 0.25


def test_generator_output_depends_only_on_seed_after_pickling(tmp_path):
    cv2.imwrite(str(tmp_path / 'noise.png'), np.random.default_rng(0).integers(0, 255, (60, 40, 3), dtype=np.uint8))
    original = ComicGenerator([LAYOUT], [tmp_path], [FONT_PATH.parent])
    unpickled = pickle.loads(pickle.dumps(original))  # as in a spawned worker
    for seed in range(20):
        assert np.array_equal(original.generate_crop(seed)[0], unpickled.generate_crop(seed)[0])
        patches = (generator.generate_patch(seed, 128, (0.5, 1), 2)[0] for generator in (original, unpickled))
        assert np.array_equal(*patches)
    assert not np.array_equal(original.generate_page(0)[0], original.generate_page(1)[0])


def test_generator_rejects_empty_directories_and_invalid_fonts(tmp_path):
    with pytest.raises(ValueError, match='contains no font files'):
        ComicGenerator([LAYOUT], fonts=[tmp_path])
    with pytest.raises(InputError, match='no images'):
        ComicGenerator([LAYOUT], backgrounds=[tmp_path])
    (tmp_path / 'invalid.TTF').write_bytes(b'no font')
    with pytest.raises(ValueError, match=r'invalid\.TTF: not a valid font file'):
        ComicGenerator([LAYOUT], fonts=[tmp_path])


def test_add_effects_avoids_occupied_polygons():
    generator, occupied_polygon = ComicGenerator([LAYOUT]), make_box(100, 100, 100, 100)
    effect_count, overlap_fractions = 0, []
    for seed in range(40):
        image = np.full((300, 300), 128, np.uint8)
        effect_count += len(generator.add_effects(image, 3, 0.6, [occupied_polygon], RandomGenerator(seed)))
        overlap_fractions.append((image[100:200, 100:200] != 128).mean())
    assert effect_count > 50
    # A halo or a balloon can overlap the polygon's edge.
    assert np.mean(overlap_fractions) < 0.02
    assert max(overlap_fractions) < 0.25


def test_generate_crop_returns_no_text_or_character_boxes_when_empty():
    _, effect, text = ComicGenerator([LAYOUT]).generate_crop(0, empty=True)
    assert (text, len(effect.character_boxes), shapely.Polygon(effect.polygon).is_valid) == ('', 0, True)
