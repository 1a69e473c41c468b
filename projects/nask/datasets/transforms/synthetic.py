"""Synthetic words that are rendered into training crops. This needs the `draw` extra."""

import random
from collections.abc import Sequence
from typing import Any

from mmcv.transforms import BaseTransform
from mmocr.registry import TRANSFORMS

from nask.datasets.transforms.annotations import append_annotations
from nask_core.geometry.polygons import to_shapes
from nask_core.synth.random_generator import RandomGenerator


@TRANSFORMS.register_module()
class DrawWords(BaseTransform):
    """Render one or two lines of synthetic text into a crop, without overlapping its annotated words.

    Args:
        share: Probability that a crop gets synthetic text.
        fonts: Font directories, as for `nask synth`.
        heights: Range of the character height, as fractions of the crop's side.
    """

    def __init__(self, share: float, fonts: Sequence[str] = (), heights: tuple[float, float] = (0.035, 0.22)) -> None:
        from nask_core.synth.fonts import find_fonts
        from nask_core.synth.scene_text_renderer import SceneTextRenderer

        self.probability = share
        self.heights = heights
        self.renderer = SceneTextRenderer(find_fonts(fonts))

    def transform(self, results: dict[str, Any]) -> dict[str, Any]:
        """Return `results`, with any rendered words added to its image and annotations."""
        if random.random() < self.probability:
            rng, results['img'] = RandomGenerator(random.getrandbits(64)), results['img'].copy()
            occupied = to_shapes(results['gt_polygons'])
            annotations = self.renderer.render_text(results['img'], rng, rng.randint(1, 2), self.heights, occupied)
            append_annotations(results, [annotation.polygon for annotation in annotations])
        return results
