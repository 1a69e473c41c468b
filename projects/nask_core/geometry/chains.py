"""Greedy joining of scored pairs into chains, such as the words of a line or the fragments of a sound effect."""

import numpy as np


def build_chains(first: np.ndarray, second: np.ndarray, scores: np.ndarray, node_count: int = 0) -> list[list[int]]:
    """Return disjoint chains of node indices, sorted by their first node.

    Pairs are joined in descending order of score, ties in input order. A pair is skipped if it would give a node a
    second successor or predecessor, or close a cycle, so a cycle stays open at its lowest score.

    Args:
        first: (N,) index of each pair's predecessor.
        second: (N,) index of each pair's successor.
        scores: (N,) score of each pair.
        node_count: Each node below this index that joins no other is returned as a chain of length 1.
    """
    chains_by_head = {node: [node] for node in range(node_count)}
    chains_by_tail = dict(chains_by_head)
    with_successor: set[int] = set()
    with_predecessor: set[int] = set()
    order = np.argsort(-scores, kind='stable')
    for tail, head in zip(first[order].tolist(), second[order].tolist(), strict=True):
        if tail in with_successor or head in with_predecessor or chains_by_tail.get(tail, [tail])[0] == head:
            continue
        with_successor.add(tail)
        with_predecessor.add(head)
        chain = chains_by_tail.pop(tail, [tail])
        chain += chains_by_head.pop(head, [head])
        chains_by_head[chain[0]] = chains_by_tail[chain[-1]] = chain
    return sorted(chains_by_head.values())
