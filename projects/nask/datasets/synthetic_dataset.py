"""A dataset of synthetic pages that are rendered during training. This needs the `draw` extra."""

import random
from collections.abc import Sequence
from typing import Any

import numpy as np
from mmengine.dataset import BaseDataset
from mmocr.registry import DATASETS

from nask.datasets.transforms.annotations import set_clipped_polygons
from nask_core.synth.random_generator import RandomGenerator


@DATASETS.register_module()
class DrawnPageDataset(BaseDataset):
    """Render a new square of a synthetic screenshot or document for each sample. Its pipeline needs no loading steps.

    Args:
        side: Side of each image, in pixels.
        fonts: Font directories, as for `nask synth`.
        length: Number of samples in an epoch.
        **kwargs: Passed to `BaseDataset`. With `test_mode=True`, each index always gives the same page.
    """

    def __init__(self, side: int, fonts: Sequence[str] = (), length: int = 1000, **kwargs: Any) -> None:
        from nask_core.synth.document_renderer import DocumentRenderer
        from nask_core.synth.fonts import find_fonts

        self.side = side
        self.sample_weights = [1] * length
        self.renderer = DocumentRenderer(find_fonts(fonts))
        super().__init__(serialize_data=False, **kwargs)

    def load_data_list(self) -> list[dict[str, Any]]:
        """Return an empty placeholder for each sample."""
        return [{}] * len(self.sample_weights)

    def get_data_info(self, idx: int) -> dict[str, Any]:
        """Render and return the sample at `idx`, with its image and polygons."""
        idx = range(len(self))[idx]  # raises the IndexError that ends iteration over a dataset
        rng = RandomGenerator(idx if self.test_mode else random.getrandbits(64))
        image, annotations = self.renderer.render_document(self.side, rng)
        sample = {
            'img': image,
            'img_path': f'page_{idx}.png',  # not a file, but tools name their visualizations after it
            'img_shape': image.shape[:2],
            'ori_shape': image.shape[:2],
            'gt_ignored': np.zeros(len(annotations), dtype=bool),
        }
        set_clipped_polygons(sample, [annotation.polygon for annotation in annotations])
        return sample
