"""COO's link metric: a link is a true positive only if its regions and their order match the ground truth."""

from collections.abc import Sequence
from typing import NamedTuple

from nask_core.structures.page import Chain


class LinkCounts(NamedTuple):
    """The link counts of one page."""

    true_positives: int = 0
    false_positives: int = 0
    false_negatives: int = 0


def count_links(
    ground_truth: Sequence[Chain], predictions: Sequence[Chain], count_repeats: bool = False, ordered: bool = True
) -> LinkCounts:
    """Return the counts of one page's `predictions` against its `ground_truth` links.

    With `count_repeats`, a link that is predicted twice counts twice, as in the authors' code. Unless `ordered`,
    the order of the regions in a link is ignored.
    """
    expected, predicted = (
        [tuple(link if ordered else sorted(link)) for link in links] for links in (ground_truth, predictions)
    )
    evaluated = predicted if count_repeats else set(predicted)
    true_positives = sum(map(set(expected).__contains__, evaluated))
    return LinkCounts(true_positives, len(evaluated) - true_positives, len(set(expected) - set(predicted)))


def aggregate_link_metrics(page_counts: Sequence[LinkCounts]) -> dict[str, float]:
    """Return the precision, recall and hmean of the summed `page_counts`. An undefined ratio is 0."""
    true_positives, false_positives, false_negatives = map(sum, zip(LinkCounts(), *page_counts, strict=True))
    return {
        'precision': true_positives / max(true_positives + false_positives, 1),
        'recall': true_positives / max(true_positives + false_negatives, 1),
        'hmean': 2 * true_positives / max(2 * true_positives + false_positives + false_negatives, 1),
    }
