"""Registered datasets, samplers and pipeline transforms."""

from nask.datasets.polygon_dataset import AutoSplitDataset, PolygonDataset
from nask.datasets.samplers import MixtureSampler, RegionWeightedSampler
from nask.datasets.synthetic_dataset import DrawnPageDataset
from nask.datasets.transforms.geometric import RandomQuarterTurn, RandomTextCrop, StackTextStrips
from nask.datasets.transforms.loading import LoadCachedImage, LoadImage, ResizeShortSide, ToGrey
from nask.datasets.transforms.photometric import RandomDegradation, RandomPhotometric
from nask.datasets.transforms.synthetic import DrawWords
from nask.datasets.transforms.targets import PackNASKInputs

__all__ = [
    'AutoSplitDataset',
    'DrawWords',
    'DrawnPageDataset',
    'LoadCachedImage',
    'LoadImage',
    'MixtureSampler',
    'PackNASKInputs',
    'PolygonDataset',
    'RandomDegradation',
    'RandomPhotometric',
    'RandomQuarterTurn',
    'RandomTextCrop',
    'RegionWeightedSampler',
    'ResizeShortSide',
    'StackTextStrips',
    'ToGrey',
]
