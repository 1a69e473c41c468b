"""The pairwise linker's candidate pairs, lexicon and pretrained weights."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from comics import make_box, sample_random_page
from coo.datasets import RandomTextErrors
from coo.datasets.transforms.linking import split_spread
from coo.linking import PairLinker
from coo.linking.pairwise.lexicon import TrainedLexicon
from nask_core.comics.charset import Charset
from nask_core.comics.linking.lexicon import END_MARKER, START_MARKER
from nask_core.comics.linking.pairs import find_candidate_pairs
from nask_core.comics.linking.region_batch import RegionBatch
from nask_core.comics.linking.text_hashes import hash_texts
from nask_core.evaluation.links import aggregate_link_metrics, count_links
from nask_core.structures.page import Page
from nask_core.zoo import list_pretrained_models


def test_candidate_pairs_stay_within_page_and_scale_linearly():
    rng = np.random.default_rng(0)
    regions = RegionBatch([sample_random_page(rng, count) for count in (0, 3, 1, 500)], Charset())
    pairs = find_candidate_pairs(regions, 8)
    assert pairs.starts[:4].tolist() == [0, 0, 6, 6]
    assert 8 * 500 <= len(pairs.first) - 6 <= 16 * 500
    assert np.array_equal(regions.page_indices[pairs.first], regions.page_indices[pairs.second])
    assert np.array_equal(pairs.first, pairs.second[pairs.reverse])


def test_region_batch_computes_moments_of_square():
    regions = RegionBatch([Page((make_box(10, 20, 6, 6),), ('',))], Charset())
    assert np.allclose([*regions.centers[0], *regions.covariances[0], *regions.areas], [13, 23, 6, 0, 6, 36])


def make_books(*titles):
    polygons = make_box(0, 0, 9, 9), make_box(20, 0, 9, 9)
    return [Page(polygons, ('ド', 'ン'), links=((0, 1),), book=title) for title in titles]


def get_word_count(lexicon, page):
    keys = hash_texts([f'{START_MARKER}ドン{END_MARKER}']).values[None]
    return lexicon.look_up_counts(keys, np.array([0, 1]), [page])[0, 0]


@pytest.mark.parametrize('count', [3, 12])
def test_lexicon_excludes_source_of_page_in_training(count):
    lexicon, pages = TrainedLexicon(), make_books(*map(str, range(count)))
    lexicon.fit(pages, Charset())
    assert get_word_count(lexicon.train(), pages[0]) == count - 1
    assert get_word_count(lexicon.eval(), pages[0]) == count


def test_lexicon_fit_keeps_counts_and_adds_only_new_books():
    pretrained, fine_tuned = TrainedLexicon(), TrainedLexicon()
    pretrained.fit(make_books(*'ABCDEFGHIJ'), Charset())
    fine_tuned.load_state_dict(pretrained.state_dict())
    for _ in range(2):
        fine_tuned.fit(make_books('A', 'new'), Charset())
        assert get_word_count(fine_tuned.eval(), make_books('A')[0]) == 11


def test_unfitted_linker_raises():
    with pytest.raises(RuntimeError, match='no training texts'):
        PairLinker()(make_books('A'))


@pytest.mark.parametrize(
    'transform',
    [
        lambda polygon: np.roll(polygon, 1, 0),
        lambda polygon: polygon[::-1],
        lambda polygon: np.vstack([polygon, polygon[:1]]),
        lambda polygon: polygon * 3.7 + 500,
        lambda polygon: polygon / 1654,
    ],
    ids=['shifted start', 'reversed', 'closed', 'scaled and translated', 'normalized'],
)
def test_pretrained_linker_scores_are_invariant_to_polygon_representation(linker, transform):
    rng = np.random.default_rng(0)
    pages = [sample_random_page(rng, count) for count in range(30)]
    pages = [
        page.select_regions([index for index, polygon in enumerate(page.polygons) if len(polygon) > 1])
        for page in pages
    ]
    transformed = [replace(page, polygons=tuple(map(transform, page.polygons)), size=None) for page in pages]
    with torch.no_grad():
        assert torch.allclose(linker.model.score_pairs(pages)[1], linker.model.score_pairs(transformed)[1], atol=1e-2)


def test_pretrained_linker_hmean_on_validation_books(linker, coo_pages):
    def compute_hmean(pages):
        with torch.no_grad():
            counts = [count_links(result.page.links, result.links) for result in linker.model(pages)]
        return aggregate_link_metrics(counts)['hmean']

    spreads, add_text_errors = coo_pages['val'], RandomTextErrors(0.1)
    assert compute_hmean(spreads) > 0.87
    assert compute_hmean([page for spread in spreads for page in split_spread(spread)]) > 0.86
    assert compute_hmean([add_text_errors({'page': page})['page'] for page in spreads]) > 0.78


def test_pretrained_linker_weights_are_under_3_mb():
    assert list_pretrained_models()['coo-linker'].weights.stat().st_size < 3_000_000
