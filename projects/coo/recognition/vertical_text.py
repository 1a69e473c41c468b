"""COO's techniques for vertical text: rotation, SAR decoding and hard RoI masking, for any MMOCR recognizer."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

import cv2
import numpy as np
from mmcv.transforms import BaseTransform, Compose
from mmengine.dataset import DefaultSampler, pseudo_collate
from mmocr.models.textrecog.recognizers import EncoderDecoderRecognizer
from mmocr.registry import DATA_SAMPLERS, DATASETS, MODELS, TRANSFORMS
from mmocr.structures import TextRecogDataSample
from torch.utils.data import Dataset

from coo.datasets.transforms.crops import get_region_polygon


def _is_tall(results: dict[str, Any], min_aspect: float = 1) -> bool:
    return results['img'].shape[0] > min_aspect * results['img'].shape[1]


def _rotate_sample(results: dict[str, Any], rotate_code: int) -> dict[str, Any]:
    """Return a copy of `results` with `img` rotated, and without `gt_polygons`, which would not match it."""
    image = cv2.rotate(results['img'], rotate_code)
    fields = {key: value for key, value in results.items() if key != 'gt_polygons'}
    return {**fields, 'img': image, 'img_shape': image.shape[:2]}


@TRANSFORMS.register_module()
class RotateTallText(BaseTransform):
    """Rotate a tall crop 90 degrees counterclockwise, the paper's rotation trick.

    It reads the label unless `min_length` is 0. In a test pipeline that reproduces the authors' protocol, which
    cannot be applied to unlabeled images.

    Args:
        min_length: Minimum number of characters in the label of a rotated crop.
        min_aspect: Ratio of height to width above which a crop is tall.
    """

    def __init__(self, min_length: int = 3, min_aspect: float = 1) -> None:
        self.min_length = min_length
        self.min_aspect = min_aspect

    def transform(self, results: dict[str, Any]) -> dict[str, Any]:
        """Return `results`, with `img` rotated if it meets `min_length` and `min_aspect`."""
        is_long = not self.min_length or len(results['gt_texts'][0]) >= self.min_length
        if is_long and _is_tall(results, self.min_aspect):
            return _rotate_sample(results, cv2.ROTATE_90_COUNTERCLOCKWISE)
        return results


@TRANSFORMS.register_module()
class HardRoIMask(BaseTransform):
    """Zero the pixels outside the polygon in the samples that `MaskShareSampler` selects. It must precede rotation."""

    def transform(self, results: dict[str, Any]) -> dict[str, Any]:
        """Return `results`, with `img` masked if its `hard_roi` flag is set."""
        if 'hard_roi' not in results:
            raise ValueError("HardRoIMask requires the 'hard_roi' key: use a MaskableDataset and a MaskShareSampler")
        if results['hard_roi']:
            mask = np.zeros(results['img'].shape[:2], np.uint8)
            cv2.fillPoly(mask, [get_region_polygon(results).round().astype(np.int32)], (1,))
            results['img'] = cv2.bitwise_and(results['img'], results['img'], mask=mask)
        return results


@DATASETS.register_module()
class MaskableDataset(Dataset):
    """Repeat a dataset twice, with the second half flagged for `HardRoIMask`.

    Args:
        dataset: Config of the dataset to repeat.
    """

    def __init__(self, dataset: dict[str, Any]) -> None:
        self.datasets = [DATASETS.build(dataset)]
        self.metainfo = self.datasets[0].metainfo

    def __len__(self) -> int:
        return 2 * len(self.datasets[0])

    def __getitem__(self, index: int) -> Any:
        (dataset,) = self.datasets
        half, index = divmod(index, len(dataset))
        return dataset.pipeline({**dataset.get_data_info(index), 'hard_roi': bool(half)})


@DATA_SAMPLERS.register_module()
class MaskShareSampler(DefaultSampler):
    """Interleave the two halves of a `MaskableDataset` indefinitely, shuffling each half separately.

    Args:
        dataset: The `MaskableDataset`. The runner passes it.
        share: Fraction of masked samples. Any n consecutive samples, and so each batch, include exactly `share` * n
            masked ones if that is an integer.
        **kwargs: Arguments of mmengine's `DefaultSampler`, such as `seed`.
    """

    def __init__(self, dataset: MaskableDataset, share: float = 0.5, **kwargs: Any) -> None:
        super().__init__(dataset, **kwargs)
        self.masked_fraction = share

    def _iterate_half(self, half: int) -> Iterator[int]:
        size, rng = len(self.dataset) // 2, np.random.default_rng([self.seed, half])
        while True:
            yield from (half * size + rng.permutation(size)).tolist()

    def __iter__(self) -> Iterator[int]:
        halves = [islice(self._iterate_half(half), self.rank, None, self.world_size) for half in (0, 1)]
        count = 0
        while True:
            half = math.floor((count + 1) * self.masked_fraction) - math.floor(count * self.masked_fraction)
            yield next(halves[half])
            count += 1


@dataclass
class PackedViews:
    """The packed views of one crop, wrapped so that collation treats them as a single value."""

    packed: list[dict[str, Any]]


@TRANSFORMS.register_module()
class SARViews(BaseTransform):
    """Produce the views for SAR decoding: the crop and, if it is tall, both of its 90-degree rotations.

    Args:
        transforms: Configs of the transforms that resize and pack each view.
    """

    def __init__(self, transforms: list[dict[str, Any]]) -> None:
        self.transforms = Compose(transforms)

    def transform(self, results: dict[str, Any]) -> dict[str, Any]:
        """Return a dict whose `views` are the `PackedViews` of the crop in `results`."""
        rotate_codes = (cv2.ROTATE_90_COUNTERCLOCKWISE, cv2.ROTATE_90_CLOCKWISE) if _is_tall(results) else ()
        views = [dict(results), *(_rotate_sample(results, code) for code in rotate_codes)]
        return {'views': PackedViews([self.transforms(view) for view in views])}


def _compute_confidence(sample: TextRecogDataSample) -> float:
    """Return the product of the character probabilities of `sample`, as the authors do. It favors short texts."""
    return math.prod(sample.pred_text.score) if sample.pred_text.item else 0


@MODELS.register_module()
class BestViewRecognizer(EncoderDecoderRecognizer):
    """Keep the most confident of a crop's `SARViews`, as a drop-in type for any MMOCR encoder-decoder recognizer."""

    def test_step(self, data: dict[str, Any]) -> list[TextRecogDataSample]:
        """Return one prediction per crop in `data`: that of its most confident view, if it has views."""
        if 'views' not in data:
            return super().test_step(data)
        batch = pseudo_collate([view for views in data['views'] for view in views.packed])
        predictions = iter(super().test_step(batch))
        return [max(islice(predictions, len(views.packed)), key=_compute_confidence) for views in data['views']]

    val_step = test_step
