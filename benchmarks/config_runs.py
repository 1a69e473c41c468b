"""Runs a config's detector on one of its splits, through mmengine's runner."""

import copy
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mmengine import Config
from mmengine.runner import Runner

from nask.evaluation.metrics import ProtocolMetric, RegionPairs
from nask_core.evaluation import protocols


class RegionCollector(ProtocolMetric):
    """Stores the ground-truth and predicted regions of each image, and computes no metric."""

    default_prefix = 'collected'

    def compute_metrics(self, results: RegionPairs) -> dict[str, float]:
        """Store `results` in `region_pairs`."""
        self.region_pairs = list(results)
        return {}


def predict_split(config: Config, weights: Path, split: str, options: dict[str, Any]) -> RegionPairs:
    """Return the ground-truth and predicted regions of each image in `split`, 'val' or 'test'.

    The model is `config` with `weights`, after `options` are merged into a copy of it.
    """
    config = copy.deepcopy(config)
    config.merge_from_dict(options)
    with tempfile.TemporaryDirectory() as directory:
        config.test_dataloader = config[f'{split}_dataloader']
        config.update(load_from=str(weights), work_dir=directory, log_level='ERROR', custom_hooks=[])
        config.visualizer.vis_backends = None  # the visualizer outlives the directory
        runner, collector = Runner.from_cfg(config), RegionCollector()
        runner.test_evaluator.metrics = [collector]
        runner.test()
    return collector.region_pairs


def format_metrics(counts: Sequence[protocols.MatchCounts]) -> str:
    """Return the precision, recall and H-mean of `counts`, with a 95% interval, as three table cells."""
    precision, recall, hmean = (100 * value for value in protocols.aggregate_metrics(counts).values())
    low, high = (100 * value for value in protocols.bootstrap_hmean_interval(counts))
    return f'{precision:.1f} | {recall:.1f} | {hmean:.1f} ({low:.1f} to {high:.1f})'
