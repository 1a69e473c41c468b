"""Converts pixels to a network's input in one pass. MMOCR's path makes six copies, a tenth of a detection's time."""

from typing import Any

import cv2
import numpy as np
import torch
from mmengine.dataset import Compose
from mmengine.model import ImgDataPreprocessor
from mmocr.datasets.transforms import PackTextDetInputs
from torch import nn


class _ZeroCopyPackInputs(PackTextDetInputs):
    def transform(self, results: dict[str, Any]) -> dict[str, Any]:
        packed = super().transform({key: value for key, value in results.items() if key != 'img'})
        return {**packed, 'inputs': torch.from_numpy(np.ascontiguousarray(results['img'])).permute(2, 0, 1)}


def enable_zero_copy_packing(pipeline: Compose) -> None:
    """Replace a final `PackTextDetInputs` in `pipeline` with a transform that returns a channels-last view."""
    if type(pipeline.transforms[-1]) is PackTextDetInputs:
        pipeline.transforms[-1] = _ZeroCopyPackInputs(pipeline.transforms[-1].meta_keys)


class LookupPreprocessor(nn.Module):
    """Normalizes uint8 images with a lookup table.

    Args:
        fallback: The preprocessor that the table reproduces. It handles the batches that need padding.
        dtype: The output's dtype.
    """

    def __init__(self, fallback: ImgDataPreprocessor, dtype: torch.dtype) -> None:
        super().__init__()
        self.fallback = fallback
        self.dtype = dtype
        values = torch.arange(256.0)[:, None].expand(-1, 3)
        table = (values - fallback.mean.flatten()) / fallback.std.flatten() if fallback._enable_normalize else values
        # Stored as integers of the same width, since OpenCV and NumPy have no bfloat16.
        self.table = (
            table.to(dtype).contiguous().view(torch.int32 if dtype == torch.float32 else torch.int16).numpy()[None]
        )

    def forward(self, data: dict[str, Any], training: bool = False) -> dict[str, Any]:
        """Return `data` with its (3, H, W) `inputs` stacked and normalized. `training` is passed to `fallback`."""
        shape, divisor = data['inputs'][0].shape, self.fallback.pad_size_divisor
        is_uniform = all(image.shape == shape and image.dtype == torch.uint8 for image in data['inputs'])
        if not is_uniform or shape[0] != 3 or shape[1] % divisor or shape[2] % divisor:
            return self.fallback(data, training)
        batch = np.empty((len(data['inputs']), *shape[1:], 3), self.table.dtype)
        for image, destination in zip(data['inputs'], batch, strict=True):
            pixels = np.ascontiguousarray(image.permute(1, 2, 0).numpy())
            if self.fallback._channel_conversion:
                pixels = cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB)
            cv2.LUT(pixels, self.table, destination)
        return {**data, 'inputs': torch.from_numpy(batch).view(self.dtype).permute(0, 3, 1, 2)}
