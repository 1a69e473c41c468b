"""A hook that scans the recognition labels once, before the first training step."""

import logging
from typing import Any

import numpy as np
from mmengine.hooks import Hook
from mmengine.logging import print_log
from mmengine.runner import Runner
from mmocr.registry import HOOKS


@HOOKS.register_module()
class RecognitionLabelsHook(Hook):
    """Warn about training labels that the decoder cannot represent, and pass all labels to its `fit`, if any."""

    def before_train(self, runner: Runner) -> None:
        """Check the training labels of `runner` against its decoder's charset and `max_seq_len`, then fit it."""
        decoder = getattr(runner.model, 'module', runner.model).decoder
        regions = _collect_labeled_regions(runner.train_dataloader.dataset)
        texts = [text for text, _ in regions]
        dictionary = getattr(decoder, 'dictionary', None)
        characters = set(decoder.charset.characters if dictionary is None else dictionary.dict)
        special_token_count = 0 if dictionary is None else dictionary.with_start + dictionary.with_end
        unknown_count = sum(not characters.issuperset(text) for text in texts)
        overlong_count = sum(len(text) + special_token_count > decoder.max_seq_len for text in texts)
        if unknown_count or overlong_count:
            message = (
                f'Of {len(texts)} labels, {unknown_count} have characters outside the dictionary and {overlong_count} '
                f'exceed max_seq_len={decoder.max_seq_len}. The decoder cannot learn them in full.'
            )
            print_log(message, 'current', logging.WARNING)
        if hasattr(decoder, 'fit'):
            decoder.fit(texts, [polygon for _, polygon in regions])


def _collect_labeled_regions(dataset: Any) -> list[tuple[str, np.ndarray | None]]:
    """Return the text of each label in `dataset`, with its (P, 2) polygon or None."""
    if hasattr(dataset, 'labeled_regions'):
        return dataset.labeled_regions
    if hasattr(dataset, 'datasets'):
        return [region for subset in dataset.datasets for region in _collect_labeled_regions(subset)]
    instances = (instance for index in range(len(dataset)) for instance in dataset.get_data_info(index)['instances'])
    return [
        (instance['text'], np.reshape(instance['polygon'], (-1, 2)) if 'polygon' in instance else None)
        for instance in instances
    ]
