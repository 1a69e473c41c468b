"""A data preprocessor that copies a batch to the device in a single transfer."""

from typing import Any

import torch
from mmocr.models import TextDetDataPreprocessor
from mmocr.registry import MODELS


@MODELS.register_module()
class StackedPreprocessor(TextDetDataPreprocessor):
    """Preprocess as `TextDetDataPreprocessor` does, but stack equally sized images before copying them to the device.

    The annotations stay on the host, which suits a model that builds its targets there.

    Args:
        mean: Pixel mean of each channel, or `None` for no normalization.
        std: Pixel standard deviation of each channel.
        pad_size_divisor: The padded height and width are multiples of this.
        pad_value: Value of the padded pixels.
        bgr_to_rgb: Whether to convert the images from BGR to RGB.
        rgb_to_bgr: Whether to convert the images from RGB to BGR.
        batch_augments: Configs of augmentations that are applied to a whole batch.
    """

    def cast_data(self, data: dict[str, Any]) -> dict[str, Any]:
        """Return `data` with only its 'inputs' moved to the device."""
        images = data['inputs']
        if isinstance(images, list) and len({image.shape for image in images}) == 1:
            return {**data, 'inputs': torch.stack(images).to(self.device)}
        return {**data, 'inputs': [image.to(self.device) for image in images]}
