"""A hook that keeps held-out validation images out of training."""

import os
from collections.abc import Iterator
from typing import Any

from mmengine.hooks import Hook
from mmengine.runner import Runner
from mmocr.datasets import OCRDataset
from mmocr.registry import HOOKS


def _iterate_annotated_datasets(dataset: Any) -> Iterator[OCRDataset]:
    """Yield each `OCRDataset` in `dataset`, which may be a wrapper such as `ConcatDataset` or `RepeatDataset`."""
    if isinstance(dataset, OCRDataset):
        yield dataset
    for child in getattr(dataset, 'datasets', [dataset.dataset] if hasattr(dataset, 'dataset') else []):
        yield from _iterate_annotated_datasets(child)


def _collect_image_paths(datasets: Iterator[OCRDataset]) -> set[str]:
    paths = (dataset.get_data_info(index)['img_path'] for dataset in datasets for index in range(len(dataset)))
    return set(map(os.path.realpath, paths))


@HOOKS.register_module()
class HoldoutCheckHook(Hook):
    """Reject a run that trains on images which its validation set holds out of a training file.

    That happens when a config overrides the training set but inherits the validation set.
    """

    def before_train(self, runner: Runner) -> None:
        """Raise `ValueError` if the training set of `runner` contains a held-out validation image."""
        if runner.val_loop is None:
            return
        validation_sets = _iterate_annotated_datasets(runner.val_dataloader.dataset)
        held_out = _collect_image_paths(
            subset for subset in validation_sets if getattr(subset, 'holdout', None) == 'only'
        )
        training_sets = _iterate_annotated_datasets(runner.train_dataloader.dataset)
        if held_out and (overlap := held_out & _collect_image_paths(training_sets)):
            raise ValueError(
                f'{len(overlap)} held-out validation images are also training images, such as {min(overlap)}. Train '
                "on a PolygonDataset of the same file with holdout='without', or give val_dataloader other images."
            )
