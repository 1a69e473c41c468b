"""Registered metrics that wrap the core's link and stroke-mask evaluation."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from mmengine.evaluator import BaseMetric
from mmocr.registry import METRICS

from nask_core.evaluation.links import LinkCounts, aggregate_link_metrics, count_links
from nask_core.evaluation.strokes import aggregate_stroke_metrics, count_stroke_pixels
from nask_core.structures.page import LinkResult


@METRICS.register_module()
class LinkMetric(BaseMetric):
    """Compute the precision, recall and hmean of whole links, aggregated over the dataset.

    Args:
        count_repeats: Whether a link counts each time it is predicted, as in the authors' code.
        ordered: Whether a link's regions must be in reading order. The paper's distance rule was scored with False.
        **kwargs: Arguments of mmengine's `BaseMetric`, such as `prefix`.
    """

    default_prefix = 'link'

    def __init__(self, count_repeats: bool = False, ordered: bool = True, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.count_repeats = count_repeats
        self.ordered = ordered

    def process(self, data_batch: Any, data_samples: Sequence[LinkResult]) -> None:
        """Record the link counts of each page in `data_samples`. `data_batch` is unused."""
        for result in data_samples:
            self.results.append(count_links(result.page.links, result.links, self.count_repeats, self.ordered))

    def compute_metrics(self, results: list[LinkCounts]) -> dict[str, float]:
        """Return the precision, recall and hmean of the per-page counts in `results`."""
        return aggregate_link_metrics(results)


@METRICS.register_module()
class StrokeMaskMetric(BaseMetric):
    """Compute the fraction of the regions' ink that a mask covers, and of their other pixels that it excludes."""

    default_prefix = 'strokes'

    def process(self, data_batch: Any, data_samples: Sequence[np.ndarray]) -> None:
        """Record the pixel counts of each stack of masks in `data_samples`. `data_batch` is unused."""
        self.results += [count_stroke_pixels(*masks) for masks in data_samples]

    def compute_metrics(self, results: list[np.ndarray]) -> dict[str, float]:
        """Return the stroke metrics of the per-sample pixel counts in `results`."""
        return aggregate_stroke_metrics(results)
