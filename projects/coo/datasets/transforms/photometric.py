"""Augment the line weight, tone and resolution of comic images."""

import random
from typing import Any

import cv2
import numpy as np
from mmcv.transforms import BaseTransform
from mmocr.registry import TRANSFORMS

from nask_core.geometry.crops import to_gray


@TRANSFORMS.register_module()
class RandomInk(BaseTransform):
    """Convert an image to grayscale, and randomly change its line weight, tone, resolution and polarity.

    Args:
        weight: Probability of making lines thicker or thinner.
        tone: Probability of changing the gamma, contrast and brightness.
        low_resolution: Probability of downscaling and upscaling, to simulate a low-resolution scan.
        inverted: Probability of inverting the gray levels.
    """

    def __init__(
        self, weight: float = 0.3, tone: float = 0.5, low_resolution: float = 0.15, inverted: float = 0.1
    ) -> None:
        self.augmentations = (
            (weight, _jitter_line_weight),
            (tone, _jitter_tone),
            (low_resolution, _reduce_resolution),
            (inverted, cv2.bitwise_not),
        )

    def transform(self, results: dict[str, Any]) -> dict[str, Any]:
        """Return `results` with an augmented `img` of three equal channels."""
        image = to_gray(results['img'])
        for probability, augment_image in self.augmentations:
            if random.random() < probability:
                image = augment_image(image)
        results['img'] = cv2.cvtColor(image, cv2.COLOR_GRAY2BGR)
        return results


def _jitter_line_weight(image: np.ndarray) -> np.ndarray:
    is_thicker, strength = random.random() < 0.55, random.uniform(0.4, 1)
    filtered = (cv2.erode if is_thicker else cv2.dilate)(image, np.ones((2, 2), np.uint8))
    strength *= 1 if is_thicker else 0.7  # thinning at full strength would erase one-pixel lines
    return cv2.addWeighted(filtered, strength, image, 1 - strength, 0)


def _jitter_tone(image: np.ndarray) -> np.ndarray:
    levels = np.linspace(0, 1, 256) ** np.exp(random.gauss(0, 0.45))
    levels = np.clip(0.5 + (levels - 0.5) * random.uniform(0.75, 1.35) + random.gauss(0, 0.03), 0, 1)
    return cv2.LUT(image, (255 * levels).round().astype(np.uint8))


def _reduce_resolution(image: np.ndarray) -> np.ndarray:
    size = np.ceil(np.array(image.shape[::-1]) * random.uniform(0.5, 0.9)).astype(int).tolist()
    return cv2.resize(cv2.resize(image, size, interpolation=cv2.INTER_AREA), image.shape[::-1])
