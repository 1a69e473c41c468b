"""Add synthetic effects to real training images."""

import random
from typing import Any

import cv2
from mmcv.transforms import BaseTransform
from mmocr.registry import TRANSFORMS

from coo.synth.backgrounds import PAGE_WIDTH
from coo.synth.generator import build_comic_generator
from nask.datasets.transforms.annotations import append_annotations
from nask_core.geometry.crops import to_gray
from nask_core.synth.random_generator import RandomGenerator


@TRANSFORMS.register_module()
class DrawEffects(BaseTransform):
    """Render synthetic sound effects between the existing regions of a crop.

    It must follow `RandomTextCrop`, which sets `short_side`.

    Args:
        effects: Mean number of effects to add.
        **sources: Passed to `build_comic_generator`, as in `SyntheticDetDataset`: `data_root`, `split`, `backgrounds`,
            `fonts`, `dialogue_fonts`, `traces`, `real_pages` and `without_titles`.
    """

    def __init__(self, effects: float = 1, **sources: Any) -> None:
        self.mean_effect_count = effects
        self.generator = build_comic_generator(**sources)

    def transform(self, results: dict[str, Any]) -> dict[str, Any]:
        """Return `results` with the new effects in a grayscale `img`, and their polygons appended."""
        rng, image = RandomGenerator(random.getrandbits(64)), to_gray(results['img']).copy()
        count, scale = rng.numpy.poisson(self.mean_effect_count), results['short_side'] / PAGE_WIDTH
        append_annotations(results, self.generator.add_effects(image, count, scale, results['gt_polygons'], rng))
        results['img'] = cv2.cvtColor(image, cv2.COLOR_GRAY2BGR)
        return results
