"""Photometric augmentation: color changes and camera artifacts."""

from typing import Any

import cv2
import numpy as np
from mmcv.transforms import BaseTransform
from mmocr.registry import TRANSFORMS


@TRANSFORMS.register_module()
class RandomPhotometric(BaseTransform):
    """Jitter brightness, contrast, saturation and tint, and randomly permute the channels or blur.

    Args:
        strength: Maximum magnitude of each of the four changes.
        swap_share: Probability of a random channel permutation.
        blur_share: Probability of a Gaussian blur.
    """

    def __init__(self, strength: float = 0.3, swap_share: float = 0.3, blur_share: float = 0.1) -> None:
        self.strength = strength
        self.swap_share = swap_share
        self.blur_share = blur_share

    def transform(self, results: dict[str, Any]) -> dict[str, Any]:
        """Return `results` with the colors of its image changed."""
        brightness, contrast, saturation, *tint = np.random.uniform(-self.strength, self.strength, 6)
        color_matrix = (1 + 2 * saturation) * np.eye(3) - 2 * saturation / 3
        if np.random.random() < self.swap_share:
            color_matrix = np.random.permutation(color_matrix)
        color_matrix *= (1 + contrast) * (1 + np.array(tint)[:, None] / 4)
        image = cv2.transform(
            results['img'], np.column_stack([color_matrix, np.full(3, 110 * (brightness - contrast))])
        )
        if np.random.random() < self.blur_share:
            image = cv2.GaussianBlur(image, (5, 5), np.random.uniform(0.5, 1.5))
        results['img'] = image
        return results


@TRANSFORMS.register_module()
class RandomDegradation(BaseTransform):
    """Apply uneven lighting, inversion, sensor noise and JPEG compression, each independently at random.

    Args:
        light_share: Probability of uneven lighting.
        negative_share: Probability of inverting the image.
        noise_share: Probability of additive uniform noise.
        jpeg_share: Probability of JPEG compression.
    """

    def __init__(
        self, light_share: float = 0.3, negative_share: float = 0.08, noise_share: float = 0.1, jpeg_share: float = 0.2
    ) -> None:
        self.probabilities = light_share, negative_share, noise_share, jpeg_share

    def transform(self, results: dict[str, Any]) -> dict[str, Any]:
        """Return `results` with its image degraded."""
        image = results['img']
        apply_lighting, apply_inversion, apply_noise, apply_jpeg = np.random.random(4) < self.probabilities
        if apply_lighting:
            gains = np.random.randint(75, 175, (4, 4, 1), np.uint8).repeat(3, 2)
            image = cv2.multiply(image, cv2.resize(gains, image.shape[1::-1]), scale=1 / 128)
        if apply_inversion:
            image = 255 - image
        if apply_noise:
            amplitude = np.random.randint(3, 20)
            image = cv2.add(image, np.random.randint(-amplitude, amplitude + 1, image.shape, np.int8), dtype=cv2.CV_8U)
        if apply_jpeg:
            quality = [cv2.IMWRITE_JPEG_QUALITY, np.random.randint(25, 90)]
            image = cv2.imdecode(cv2.imencode('.jpg', image, quality)[1], cv2.IMREAD_COLOR)
        results['img'] = image
        return results
