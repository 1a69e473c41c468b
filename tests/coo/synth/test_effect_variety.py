"""Test the layouts and texts that imitate neat, elongated and nested sound effects."""

import re

import numpy as np
import shapely

from comics import make_box
from coo.synth import ComicGenerator
from coo.synth.dialogue import KATAKANA, _sample_sentence
from coo.synth.elongation import elongate_text
from coo.synth.layout import sample_layout, sample_neat_layout
from nask_core.structures.page import Page
from nask_core.synth.random_generator import RandomGenerator


def test_neat_layout_has_separate_characters_in_reading_order():
    for seed in range(40):
        for polygon, axis in (make_box(0, 0, 40, 200), 1), (make_box(0, 0, 200, 40), 0):
            quads = sample_neat_layout('ガッチャ', polygon, RandomGenerator(seed))
            shapes = shapely.polygons(quads)
            assert (np.diff(quads.mean(1)[:, axis]) > 0).all()
            assert not shapely.intersects(shapes[:-1], shapes[1:]).any()
            assert shapes[1].area < 0.65 * shapes[0].area


def test_layout_sometimes_enlarges_first_character():
    layouts = [sample_layout('ドドド', make_box(0, 0, 60, 200), False, RandomGenerator(seed)) for seed in range(200)]
    areas = shapely.area(shapely.polygons(np.array(layouts)))
    assert 0.03 < (areas[:, 0] > 5 * areas[:, 1]).mean() < 0.2


def test_elongate_text_appends_matching_small_vowel():
    texts = {elongate_text('ガン', RandomGenerator(seed)) for seed in range(200)}
    assert 'ガァガァガァァァ' in texts
    assert all(re.fullmatch('(ガァ)+ァ*ン?|ガン', text) for text in texts)
    assert {elongate_text('ごぉ', RandomGenerator(seed))[:2] for seed in range(20)} == {'ごぉ'}
    assert [elongate_text(text, RandomGenerator(0)) for text in ('!?', 'ー', '\x00')] == ['!?', 'ー', '\x00']


def test_short_dialogue_has_no_katakana():
    assert set(KATAKANA).isdisjoint(''.join(_sample_sentence(3, RandomGenerator(seed)) for seed in range(200)))


def test_add_effects_nests_small_effect_in_large_effect():
    generator, nested_count = ComicGenerator([Page((make_box(0, 0, 260, 260),), ('ド',), (700, 500))]), 0
    for seed in range(20):
        polygons = generator.add_effects(np.full((400, 400), 255, np.uint8), 1, 1, [], RandomGenerator(seed))
        shapes = [shapely.Polygon(polygon) for polygon in polygons]
        nested_count += any(
            shapes[0].covers(shape.centroid) and shape.area < shapes[0].area / 8 for shape in shapes[1:]
        )
    assert nested_count >= 2
