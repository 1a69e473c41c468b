"""The settings and the synthetic photos that the sections of `gpu.py` share."""

import random
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from mmengine.config import Config

from nask_core import zoo
from nask_core.synth.random_generator import RandomGenerator
from nask_core.synth.scene_text_renderer import SceneTextRenderer

DBNET_CONFIG, DEFAULT_DBNET_CONFIG = 'dbnet_resnet18_totaltext', 'dbnet_resnet18_totaltext_mmocr_size'
# As in Total-Text, most photos have one of a few aspect ratios, and a third are upright.
COMMON_ASPECT_RATIOS, MAX_ASPECT_RATIO, PORTRAIT_PROBABILITY = (4 / 3, 4 / 3, 3 / 2, 16 / 9), 2, 0.35
LONG_SIDE_RANGE = 500, 1024
TEXT_HEIGHT_RANGE = 0.04, 0.16  # of the short side


class Photo(NamedTuple):
    """The `path` of a JPEG file, and the (n, 2) `polygons` of its words."""

    path: str
    polygons: list[np.ndarray]


@dataclass
class Workload:
    """What to run on `device`, with files in `directory`. The defaults are the full size."""

    device: str
    directory: Path
    photo_count: int = 96
    batch_size: int = 16
    crop_count: int = 24
    crop_side: int = 480
    run_count: int = 15  # of a kernel or a training step
    pass_count: int = 3  # over the photos, after the first
    roi_counts: tuple[int, ...] = (4, 32, 256)
    size_factor: float = 1  # scales the photos, and each detector's input

    @cached_property
    def photos(self) -> list[Photo]:
        """Return `photo_count` seeded synthetic photos of mixed sizes, which are written at the first access."""
        renderer, photos = SceneTextRenderer(), []
        for index in range(self.photo_count):
            rng, path = RandomGenerator(index), str(self.directory / f'{index}.jpg')
            image = _render_background(rng)
            words = renderer.render_text(image, rng, height_range=TEXT_HEIGHT_RANGE)
            cv2.imwrite(path, cv2.resize(image, None, fx=self.size_factor, fy=self.size_factor))
            photos.append(Photo(path, [word.polygon * self.size_factor for word in words]))
        return photos

    @property
    def paths(self) -> list[str]:
        """Return the path of each photo."""
        return [photo.path for photo in self.photos]

    @property
    def short_side(self) -> int | None:
        """Return the `short_side` for NASK: None, which is its default, at the full size."""
        return None if self.size_factor == 1 else round(640 * self.size_factor)

    def read_config(self, name: str) -> Config:
        """Return the packaged config `name`, with its test size scaled and without ImageNet weights to download."""
        config = Config.fromfile(str(zoo.config_files()[name]))
        config.model.backbone.update({'pretrained': False} if config.model.type == 'NASK' else {'init_cfg': None})
        for step in config.test_dataloader.dataset.pipeline:
            for key in {'scale', 'short_side'} & step.keys():
                size = np.rint(np.multiply(step[key], self.size_factor)).astype(int).tolist()
                step[key] = tuple(size) if key == 'scale' else size
        return config


def _render_background(rng: random.Random) -> np.ndarray:
    """Return a BGR image of random size with smooth colors and grain, which makes its JPEG a photo's size."""
    ratio = rng.choice([*COMMON_ASPECT_RATIOS, rng.uniform(1, MAX_ASPECT_RATIO), rng.uniform(1, MAX_ASPECT_RATIO)])
    long_side = rng.choice([LONG_SIDE_RANGE[1], rng.randint(*LONG_SIDE_RANGE)])
    size = (long_side, round(long_side / ratio))[:: -1 if rng.random() < PORTRAIT_PROBABILITY else 1]
    generator = np.random.default_rng(rng.getrandbits(32))
    colors = cv2.resize(generator.integers(0, 240, (5, 5, 3), np.uint8), size)
    return colors + generator.integers(0, 12, (*colors.shape[:2], 1), np.uint8)
