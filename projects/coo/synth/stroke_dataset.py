"""Provide synthetic effects with ground-truth stroke masks, for training `StrokeSegmenter`."""

import random
from collections import deque
from typing import Any

import cv2
import numpy as np
import shapely
from mmocr.registry import DATASETS

from coo.datasets.transforms.photometric import RandomInk
from coo.synth.datasets import SyntheticDataset
from nask_core.comics.masks import build_stroke_input, compute_stroke_margin, fill_polygon
from nask_core.geometry.crops import crop_bounding_box
from nask_core.geometry.polygons import dilate_polygon, to_ring, to_shape
from nask_core.synth.random_generator import RandomGenerator

EFFECT_CACHE_SIZE = 1000


@DATASETS.register_module()
class SyntheticStrokeDataset(SyntheticDataset):
    """Generate square patches of synthetic effects with their stroke masks, in the input format of `StrokeSegmenter`.

    Args:
        side: Side of a patch, in pixels.
        letter_sizes: Range of the character size, in page pixels.
        uses: Mean number of patches cropped from each rendered effect.
        **kwargs: Passed to `SyntheticDataset`: `data_root`, `split`, `length`, `backgrounds`, `fonts`,
            `dialogue_fonts`, `traces`, `real_pages` and `without_titles`.
    """

    def __init__(
        self, side: int = 112, letter_sizes: tuple[float, float] = (20, 170), uses: float = 1, **kwargs: Any
    ) -> None:
        self.side = side
        self.character_size_range = letter_sizes
        self.mean_use_count = uses
        self.effect_cache: deque[np.ndarray] = deque(maxlen=EFFECT_CACHE_SIZE)
        self.augment_image = RandomInk(weight=0, tone=0.3, low_resolution=0.1, inverted=0.06)
        super().__init__(**kwargs)

    def get_data_info(self, idx: int) -> dict[str, Any]:
        """Return (2, side, side) inputs with their `target_mask` and `valid_mask`. `idx` seeds them in test mode."""
        seed = self._make_seed(range(len(self))[idx])
        rng = RandomGenerator(f'square {seed}')
        if self.test_mode or not self.effect_cache or random.random() * self.mean_use_count < 1:
            self.effect_cache.append(self._render_channels(seed, rng))
            channels = self._sample_patch(self.effect_cache[-1], rng)
        else:
            channels = self._sample_patch(rng.choice(self.effect_cache), rng)
        if not self.test_mode:
            channels = np.ascontiguousarray(np.rot90(channels, rng.choice((0, 0, 1, 2, 3)), (1, 2)))
            channels[0] = self.augment_image({'img': channels[0]})['img'][..., 0]
        targets = {'target_mask': channels[2] / np.float32(255), 'valid_mask': channels[3] > 0}
        return {'inputs': channels[:2], 'data_samples': targets}

    def _render_channels(self, seed: str, rng: RandomGenerator) -> np.ndarray:
        """Return a (4, H, W) uint8 array: the network's two inputs, the stroke mask, and the area a mask may cover."""
        character_size = rng.sample_log_uniform(*self.character_size_range)
        image, effect, _ = self.generator.generate_crop(seed, (character_size, character_size), with_mask=True)
        assert effect.mask is not None
        polygon = _simulate_region_polygon(effect.polygon, rng)
        margin = compute_stroke_margin(polygon)
        crop, crop_polygon = crop_bounding_box(image, polygon, margin)
        stroke_mask, _ = crop_bounding_box(effect.mask, polygon, margin)
        inputs = build_stroke_input(crop, crop_polygon)
        masks = stroke_mask, fill_polygon(np.zeros_like(stroke_mask), crop_polygon, margin)
        targets = [cv2.resize(mask, inputs.shape[:0:-1], interpolation=cv2.INTER_AREA) for mask in masks]
        return np.stack([*inputs, *targets])

    def _sample_patch(self, channels: np.ndarray, rng: RandomGenerator) -> np.ndarray:
        """Return a random (4, side, side) crop of `channels`, padded with mid-gray as the convolutions pad it."""
        patch = np.zeros((len(channels), self.side, self.side), np.uint8)
        patch[0] = 127
        top, left = (rng.randint(0, max(side - self.side, 0)) for side in channels.shape[1:])
        crop = channels[:, top : top + self.side, left : left + self.side]
        patch[:, : crop.shape[1], : crop.shape[2]] = crop
        return patch


def _simulate_region_polygon(polygon: np.ndarray, rng: RandomGenerator) -> np.ndarray:
    """Return `polygon`, its convex hull or its box, slightly dilated or eroded and shifted, like a real region."""
    variant, shape = rng.sample_category(polygon=0.5, hull=0.35, box=0.15), to_shape(polygon)
    ring = to_ring({'polygon': shape, 'hull': shape.convex_hull, 'box': shapely.envelope(shape)}[variant])
    ring = dilate_polygon(polygon if ring is None else ring, rng.uniform(-0.07, 0.1))
    return ring + rng.numpy.normal(0, 0.12 * compute_stroke_margin(polygon), 2)
