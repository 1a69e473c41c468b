"""COO's link metric, and the paper's distance baseline under it."""

import pytest

from coo.evaluation import LinkMetric
from coo.linking import DistanceLinker
from nask_core.evaluation.links import aggregate_link_metrics, count_links

GROUND_TRUTH = [(0, 1), (2, 3, 4)]


@pytest.mark.parametrize(
    ('predicted', 'options', 'expected'),
    [
        ([(2, 3, 4), (0, 1)], {}, (2, 0, 0)),
        ([(1, 0)], {}, (0, 1, 2)),
        ([(1, 0)], {'ordered': False}, (1, 0, 1)),
        ([(2, 3), (3, 4), (0,)], {}, (0, 3, 2)),
        ([(0, 1), (0, 1), (5, 6), (5, 6)], {}, (1, 1, 1)),
        ([(0, 1), (0, 1), (5, 6), (5, 6)], {'count_repeats': True}, (2, 2, 1)),
    ],
)
def test_count_links_returns_true_positives_false_positives_and_false_negatives(predicted, options, expected):
    assert count_links(GROUND_TRUTH, predicted, **options) == expected


def test_aggregate_link_metrics_sums_counts_and_is_zero_without_links():
    metrics = aggregate_link_metrics([count_links(GROUND_TRUTH, [(0, 1)]), count_links([], [(0, 1), (2, 3), (4, 5)])])
    assert metrics == pytest.approx({'precision': 1 / 4, 'recall': 1 / 2, 'hmean': 1 / 3})
    assert aggregate_link_metrics([]) == {'precision': 0, 'recall': 0, 'hmean': 0}


@pytest.mark.parametrize(
    ('options', 'expected_counts', 'expected_percentages'),
    [
        ({'count_repeats': True, 'ordered': False}, [210, 19_416, 72], [1.1, 74.5, 2.1]),  # the paper's row
        ({'ordered': False}, [105, 9708, 72], [1.1, 59.3, 2.1]),
        ({}, [105, 19_521, 72], [0.5, 59.3, 1.1]),
    ],
)
def test_distance_linker_reproduces_paper_on_test_split(coo_pages, options, expected_counts, expected_percentages):
    linker, metric = DistanceLinker(), LinkMetric(**options)
    linker.fit(coo_pages['train'])
    assert float(linker.max_distance) == pytest.approx(266.215, abs=1e-3)
    metric.process(None, linker(coo_pages['test']))
    assert list(map(sum, zip(*metric.results, strict=True))) == expected_counts
    assert [round(100 * score, 1) for score in metric.evaluate(949).values()] == expected_percentages
