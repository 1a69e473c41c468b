"""Runs both stages of NASK once for a batch of images of different sizes, which is fastest on a GPU."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import groupby
from typing import Any

import numpy as np
import torch
from mmocr.structures import TextDetDataSample
from torch import Tensor

from nask.apis.acceleration import STANDARD_PREPROCESSORS
from nask.apis.device_thread import run_on_device
from nask.apis.padding import SIDE_MULTIPLE, PaddedBatch, extract_masked_features, plan_padded_batches
from nask.models import NASK, GeoAlignExtractor, RoIAlignExtractor, RoIPoolExtractor
from nask.models.heads.tis_head import TISMaps

PackedImage = dict[str, Any]  # the test pipeline's output: (3, H, W) `inputs`, and `data_samples`

ZERO_PADDED_EXTRACTORS = GeoAlignExtractor, RoIAlignExtractor, RoIPoolExtractor  # they read 0 outside the features


class PaddedPredictor:
    """Predicts as `NASK.predict_with_maps` does for each image alone. Only the networks run on the device's thread.

    Args:
        model: A `NASK` for which `is_padding_exact` holds.
        device: The device of `model`.
        dtype: The networks' precision.
    """

    def __init__(self, model: Any, device: torch.device, dtype: torch.dtype) -> None:
        self.model, self.device = model, device
        self.run_on_device = partial(run_on_device, device, dtype)
        self.verified_modules = list(model.modules())

    def is_applicable(self, packed_images: Sequence[PackedImage]) -> bool:
        """Return whether `predict` supports the `packed_images`, and the model, which its user may have modified."""
        model = self.model
        return (
            list(model.modules()) == self.verified_modules
            and getattr(model.predict_with_maps, '__func__', None) is NASK.predict_with_maps
            and type(model.roi_extractor) in ZERO_PADDED_EXTRACTORS
            and type(model.data_preprocessor) in STANDARD_PREPROCESSORS
            and SIDE_MULTIPLE % model.data_preprocessor.pad_size_divisor == 0
            and all(map(_can_be_padded, packed_images))
        )

    def predict(
        self, packed_images: Sequence[PackedImage], min_score: float | None = None
    ) -> Iterator[tuple[list[int], Sequence[TextDetDataSample], TISMaps]]:
        """Yield each batch's indices into `packed_images`, its predictions at `min_score`, and its maps on the host."""
        for batch in plan_padded_batches([tuple(packed['inputs'].shape[1:]) for packed in packed_images]):
            data_samples = [packed_images[index]['data_samples'] for index in batch.indices]
            pixels = self._stack_pixels([packed_images[index]['inputs'] for index in batch.indices], batch)
            features, maps = self.run_on_device(partial(self._run_first_stage, pixels, data_samples))
            self.model.decode_instances(maps, data_samples, partial(self._run_second_stage, features), min_score)
            yield batch.indices, data_samples, maps

    def _stack_pixels(self, images: Sequence[Tensor], batch: PaddedBatch) -> Tensor:
        """Return the (3, H, W) `images` as (slots, H, W, 3), in memory from which a GPU can copy asynchronously."""
        pixels = torch.empty(
            (batch.slot_count, *batch.shape, 3), dtype=torch.uint8, pin_memory=self.device.type == 'cuda'
        )
        slots = pixels.numpy()  # torch would start a team of threads for each copy
        slots[len(images) :] = 0
        for image, slot in zip(images, slots, strict=False):
            height, width = image.shape[1:]
            slot[:height, :width] = image.numpy().transpose(1, 2, 0)
            slot[height:], slot[:height, width:] = 0, 0
        return pixels

    def _run_first_stage(self, pixels: Tensor, data_samples: list[TextDetDataSample]) -> tuple[Tensor, TISMaps]:
        """Return the features of the stacked `pixels` on the device, and the first stage's maps on the host."""
        model, preprocessor = self.model, self.model.data_preprocessor
        inputs = pixels.to(self.device, non_blocking=True)
        inputs = (inputs.flip(3) if preprocessor._channel_conversion else inputs).permute(0, 3, 1, 2)
        inputs = (inputs - preprocessor.mean) / preprocessor.std if preprocessor._enable_normalize else inputs.float()
        filler_samples = data_samples[-1:] * (len(inputs) - len(data_samples))
        features = extract_masked_features(model, inputs, data_samples + filler_samples)

        # The heads may interpolate or pool, so they get unpadded features. That takes few launches for each size.
        feature_stride, map_stride = inputs.shape[2] // features.shape[2], model.stride
        map_shape = (side // map_stride for side in inputs.shape[2:])
        maps = features.new_zeros((len(TISMaps._fields), len(data_samples), *map_shape), dtype=torch.float32)
        image_features, start = [], 0
        for (height, width), samples in groupby(data_samples, key=lambda sample: sample.img_shape[:2]):
            stop = start + len(list(samples))
            image_features.append(features[start:stop, :, : height // feature_stride, : width // feature_stride])
            unpadded_maps = maps[:, start:stop, : height // map_stride, : width // map_stride]
            unpadded_maps.copy_(torch.stack(model.tis_head(image_features[-1])))
            start = stop
        model.estimate_short_sides(image_features, data_samples)
        return features, TISMaps(*maps.cpu())

    def _run_second_stage(self, features: Tensor, rois: np.ndarray) -> np.ndarray:
        return self.run_on_device(partial(self.model.run_second_stage, features, rois))


def _can_be_padded(packed: PackedImage) -> bool:
    image = packed['inputs']
    return (
        image.dtype == torch.uint8
        and image.shape == (3, *packed['data_samples'].img_shape[:2])
        and not any(side % SIDE_MULTIPLE for side in image.shape[1:])
    )
