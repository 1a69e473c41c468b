"""Provide detection and recognition datasets that generate each sample on demand."""

import random
from collections import deque
from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np
from mmengine.dataset import BaseDataset
from mmocr.registry import DATASETS

from coo.synth.generator import build_comic_generator
from nask.datasets.transforms.annotations import set_clipped_polygons

SAMPLE_CACHE_SIZE = 8000


class SyntheticDataset(BaseDataset):
    """Hold a `ComicGenerator`. Samples contain their image and annotations, so a pipeline needs no loading steps.

    Args:
        data_root: COO's root directory, whose books provide the layouts and texts.
        split: The COO split to take them from.
        length: Samples per epoch. Every access generates a new sample, unless `test_mode=True`.
        backgrounds: Directories of background images.
        fonts: Directories of fonts for sound effects.
        dialogue_fonts: Directories of fonts for dialogue.
        traces: Directories of pen traces in Tegaki's format.
        real_pages: Annotation file of labeled pages, which provide glyphs and backgrounds.
        without_titles: Titles in `real_pages` to exclude.
        **kwargs: Passed to `BaseDataset`.
    """

    def __init__(
        self,
        data_root: str,
        split: str,
        length: int,
        backgrounds: Sequence[str] = (),
        fonts: Sequence[str] = (),
        dialogue_fonts: Sequence[str] = (),
        traces: Sequence[str] = (),
        real_pages: str | None = None,
        without_titles: Sequence[str] = (),
        **kwargs: Any,
    ) -> None:
        self.generator = build_comic_generator(
            data_root, split, backgrounds, fonts, dialogue_fonts, traces, real_pages, without_titles
        )
        self.split = split
        self.length = length
        super().__init__(serialize_data=False, **kwargs)

    def load_data_list(self) -> list[dict[str, Any]]:
        """Return `length` empty placeholders."""
        return [{}] * self.length

    def _make_seed(self, index: int) -> str:
        return f'{self.split}_{index if self.test_mode else random.getrandbits(64)}'


def _build_sample(name: str, gray: np.ndarray, polygons: Sequence[np.ndarray]) -> dict[str, Any]:
    return {
        'img': cv2.cvtColor(gray, cv2.COLOR_GRAY2BGR),
        'img_path': f'{name}.png',  # no such file exists, but tools name their visualizations after it
        'img_shape': gray.shape,
        'ori_shape': gray.shape,
        'gt_polygons': [polygon.astype(np.float32).ravel() for polygon in polygons],
        'gt_ignored': np.zeros(len(polygons), dtype=bool),
    }


@DATASETS.register_module()
class SyntheticDetDataset(SyntheticDataset):
    """Generate square patches of comic pages with synthetic sound effects, for detection.

    Args:
        side: Side of a patch, in pixels.
        scale: Range of a patch's resolution, relative to COO's pages.
        effects: Mean number of sound effects per patch.
        **kwargs: Passed to `SyntheticDataset`: `data_root`, `split`, `length`, `backgrounds`, `fonts`,
            `dialogue_fonts`, `traces`, `real_pages` and `without_titles`.
    """

    def __init__(
        self, side: int = 320, scale: tuple[float, float] = (0.55, 1), effects: float = 3, **kwargs: Any
    ) -> None:
        self.side = side
        self.scale_range = scale
        self.mean_effect_count = effects
        super().__init__(**kwargs)

    def get_data_info(self, idx: int) -> dict[str, Any]:
        """Return a generated patch with its polygons. `idx` determines it only in test mode."""
        seed = self._make_seed(idx)
        image, polygons = self.generator.generate_patch(seed, self.side, self.scale_range, self.mean_effect_count)
        sample = _build_sample(seed, image, polygons)
        set_clipped_polygons(sample, polygons)
        return sample


@DATASETS.register_module()
class SyntheticRecogDataset(SyntheticDataset):
    """Generate crops of one synthetic sound effect with its background, for recognition.

    A sample has the effect's polygon and text, and the bounding box of each character as `letter_boxes`.

    Args:
        uses: Mean number of times that a sample is returned. Values above 1 reuse cached samples, which saves time
            when generating a batch costs as much as a training step.
        empty_share: Probability that a sample contains no effect and has an empty text.
        **kwargs: Passed to `SyntheticDataset`: `data_root`, `split`, `length`, `backgrounds`, `fonts`,
            `dialogue_fonts`, `traces`, `real_pages` and `without_titles`.
    """

    def __init__(self, uses: float = 1, empty_share: float = 0, **kwargs: Any) -> None:
        self.empty_probability = empty_share
        self.mean_use_count = uses
        self.sample_cache: deque[dict[str, Any]] = deque(maxlen=SAMPLE_CACHE_SIZE)
        super().__init__(**kwargs)

    def get_data_info(self, idx: int) -> dict[str, Any]:
        """Return a generated or cached crop with its annotations. `idx` seeds a new crop only in test mode."""
        if self.sample_cache and random.random() * self.mean_use_count > 1:
            return dict(random.choice(self.sample_cache))
        seed = self._make_seed(idx)
        is_empty = random.Random(f'empty {seed}').random() < self.empty_probability
        image, effect, text = self.generator.generate_crop(seed, empty=is_empty)
        sample = _build_sample(seed, image, [effect.polygon])
        sample.update(gt_texts=[text], letter_boxes=effect.character_boxes)
        if self.mean_use_count > 1:
            self.sample_cache.append(sample)
        return dict(sample)

    @property
    def labeled_regions(self) -> list[tuple[str, np.ndarray]]:
        """Return the (text, polygon) pairs that samples are generated from."""
        return self.generator.regions
