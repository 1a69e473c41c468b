"""Test the augmentations for linking."""

import numpy as np
import pytest

from comics import make_box
from coo.datasets import RandomLayout, RandomLinkWords, RandomTextErrors
from coo.datasets.transforms.linking import split_spread
from nask_core.structures.page import Page

PAGE = Page(
    tuple(make_box(left, 10, 20, 20) for left in (10, 60, 120, 160)),
    ('ド', 'ーン', 'ガ', 'ッ'),
    (200, 100),
    ((1, 2), (3, 0)),
)


def test_split_spread_shifts_coordinates_and_reindexes_links():
    left, right = split_spread(Page(PAGE.polygons, PAGE.texts, PAGE.size, ((3, 2),)))
    assert (left.texts, left.links, right.texts, right.links) == (('ド', 'ーン'), (), ('ガ', 'ッ'), ((1, 0),))
    assert (right.size, right.polygons[0][0].tolist()) == ((100, 100), [20, 10])
    assert [half.links for half in split_spread(PAGE)] == [(), ()]
    assert split_spread(right) == [right]


def test_random_text_errors_replaces_characters_at_given_rate():
    page = Page(PAGE.polygons[:1], ('ド' * 20_000,))
    (text,) = RandomTextErrors(rate=0.1)({'page': page})['page'].texts
    assert (len(text), 1 - text.count('ド') / len(text)) == (20_000, pytest.approx(0.1, abs=0.01))


def test_random_link_words_splits_replacement_at_same_offsets():
    page = RandomLinkWords()({'page': PAGE, 'book_words': {2: ['ab'], 3: ['xyz']}})['page']
    assert (page.texts, page.links) == (('b', 'xy', 'z', 'a'), PAGE.links)


def test_random_layout_displacement_scales_with_parameters():
    unchanged, jittered = (RandomLayout(std, std, std)({'page': PAGE})['page'] for std in (0, 0.05))
    assert np.allclose(unchanged.polygons, PAGE.polygons)
    assert 0.5 < np.abs(np.subtract(jittered.polygons, PAGE.polygons)).mean() < 30
