"""Samplers with non-uniform sample probabilities."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from mmengine.dataset import BaseDataset, ConcatDataset, DefaultSampler
from mmocr.registry import DATA_SAMPLERS


class WeightedSampler(DefaultSampler):
    """Sample each epoch's indices of `dataset` with replacement, in proportion to `weights`."""

    def __init__(self, dataset: BaseDataset, weights: Sequence[float], **kwargs: Any) -> None:
        super().__init__(dataset, **kwargs)
        self.weights = torch.tensor(weights, dtype=torch.float64)

    def __iter__(self) -> Iterator[int]:
        generator = torch.Generator().manual_seed(self.seed + self.epoch)
        indices = torch.multinomial(self.weights, self.total_size, replacement=True, generator=generator)
        return iter(indices[self.rank :: self.world_size].tolist())


def _compute_region_weights(dataset: BaseDataset, power: float) -> list[float]:
    images = (dataset.get_data_info(index)['instances'] for index in range(len(dataset)))
    return [(1 + sum(not instance['ignore'] for instance in instances)) ** power for instances in images]


@DATA_SAMPLERS.register_module()
class RegionWeightedSampler(WeightedSampler):
    """Sample images with weight (1 + region count) ** `power`, since metrics count words and a crop holds only a few.

    Args:
        dataset: The dataset to sample, which the runner passes.
        power: Exponent of the weight; 0 samples uniformly.
        **kwargs: Passed to mmengine's `DefaultSampler`, such as `seed`.
    """

    def __init__(self, dataset: BaseDataset, power: float = 0.5, **kwargs: Any) -> None:
        super().__init__(dataset, _compute_region_weights(dataset, power), **kwargs)


@DATA_SAMPLERS.register_module()
class MixtureSampler(WeightedSampler):
    """Sample from the datasets of a `ConcatDataset` in fixed proportions, regardless of their sizes.

    Args:
        dataset: The `ConcatDataset` to sample, which the runner passes.
        shares: Mixture weight of each of its datasets.
        length: Number of samples in an epoch.
        power: As for `RegionWeightedSampler`, within each dataset that has no `sample_weights` attribute.
        **kwargs: Passed to mmengine's `DefaultSampler`, such as `seed`.
    """

    def __init__(
        self, dataset: ConcatDataset, shares: Sequence[float], length: int, power: float = 0, **kwargs: Any
    ) -> None:
        if len(shares) != len(dataset.datasets):
            raise ValueError(
                f'shares must have one entry for each of the {len(dataset.datasets)} datasets, got {len(shares)}.'
            )
        weights: list[float] = []
        for subset, mixture_weight in zip(dataset.datasets, shares, strict=True):
            sample_weights = getattr(subset, 'sample_weights', None) or (
                _compute_region_weights(subset, power) if power else [1] * len(subset)
            )
            total = sum(sample_weights)
            weights += [mixture_weight * weight / total for weight in sample_weights]
        super().__init__(dataset, weights, **kwargs)
        self.num_samples = math.ceil(length / self.world_size)
        self.total_size = self.num_samples * self.world_size
