from itertools import pairwise

import numpy as np

from nask_core.geometry.chains import build_chains


def sample_pairs(rng, node_count):
    first, second = np.array([rng.choice(node_count, 2, replace=False) for _ in range(rng.integers(1, 25))]).T
    return first, second, rng.random(len(first))


def test_chains_are_disjoint_acyclic_maximal_and_include_best_pair():
    rng = np.random.default_rng(0)
    for _ in range(200):
        first, second, scores = sample_pairs(rng, 7)
        chains = build_chains(first, second, scores)
        nodes = [node for chain in chains for node in chain]
        joined_pairs = {pair for chain in chains for pair in pairwise(chain)}
        assert len(nodes) == len(set(nodes))
        assert (first[scores.argmax()], second[scores.argmax()]) in joined_pairs
        candidate_pairs = set(zip(first, second, strict=True))
        assert joined_pairs <= candidate_pairs
        assert not any((a[-1], b[0]) in candidate_pairs for a in chains for b in chains if a is not b)


def test_node_count_adds_unpaired_nodes_in_order():
    rng = np.random.default_rng(0)
    for _ in range(200):
        pairs = sample_pairs(rng, 12)
        chains = build_chains(*pairs, node_count=12)
        assert sorted(node for chain in chains for node in chain) == list(range(12))
        assert chains == sorted(chains)
        assert [chain for chain in chains if len(chain) > 1] == build_chains(*pairs)


def test_cycle_stays_open_at_lowest_score():
    assert build_chains(np.array([0, 1, 2]), np.array([1, 2, 0]), np.array([0.9, 0.1, 0.5])) == [[2, 0, 1]]


def test_tied_scores_keep_input_order():
    assert build_chains(np.array([0, 0]), np.array([2, 1]), np.ones(2)) == [[0, 2]]
