"""Preprocesses an image into a detector's input."""

import copy

import cv2
import numpy as np

from nask_core.geometry.crops import to_gray
from nask_core.geometry.resampling import downsample_for_resize


class ShortSideResizer:
    """Resizes an image by its shorter side.

    Args:
        short_side: The target length of the shorter side, in pixels.
        max_enlargement: The maximum scale factor, which applies to tiny images.
        max_pixels: The maximum output area, which bounds the memory for a very long image.
        multiple: Both sides are rounded to a multiple of this, so that no padding is needed.
        min_aspect: An image whose height / width is lower is treated as several pages of this ratio, side by side.
            A spread and a single page then get the same scale.
    """

    def __init__(
        self,
        short_side: int,
        max_enlargement: float = 3,
        max_pixels: int = 12_000_000,
        multiple: int = 32,
        min_aspect: float = 1,
    ) -> None:
        self.short_side = short_side
        self.max_enlargement = max_enlargement
        self.max_pixels = max_pixels
        self.multiple = multiple
        self.min_aspect = min_aspect

    def replace_short_side(self, short_side: int | None) -> 'ShortSideResizer':
        """Return a copy that resizes to `short_side`, or this resizer if `short_side` is None."""
        if short_side is None:
            return self
        resizer = copy.copy(self)
        resizer.short_side = short_side
        return resizer

    def compute_target_scale(self, width: int, height: int) -> float:
        """Return the factor that resizes a `width` x `height` image to `short_side`, ignoring the limits."""
        return self.short_side / min(height / self.min_aspect, width)

    def compute_max_scale(self, width: int, height: int, max_pixels: int) -> float:
        """Return the largest factor for a `width` x `height` image within `max_enlargement` and `max_pixels`."""
        return min(
            self.max_enlargement,
            (max_pixels / (height * width)) ** 0.5,
            max_pixels / self.multiple / max(height, width),  # the shorter side is at least `multiple`
        )

    def compute_default_scale(self, width: int, height: int) -> float:
        """Return the target factor for a `width` x `height` image, clamped to the limits."""
        return min(self.compute_target_scale(width, height), self.compute_max_scale(width, height, self.max_pixels))

    def resize(self, image: np.ndarray, scale: float | None = None) -> np.ndarray:
        """Return `image` resized by `scale`, or by the default factor for its shape."""
        height, width = image.shape[:2]
        scale = scale or self.compute_default_scale(width, height)
        size = [max(round(side * scale / self.multiple), 1) * self.multiple for side in (width, height)]
        return cv2.resize(downsample_for_resize(image, scale), size)


def to_gray_bgr(image: np.ndarray) -> np.ndarray:
    """Return the BGR `image` in grayscale, with three equal channels."""
    return cv2.cvtColor(to_gray(image), cv2.COLOR_GRAY2BGR)
