"""Appearance features of regions, pooled from the page's image."""

from dataclasses import replace
from typing import Any

import cv2
import numpy as np
import torch
from mmcv.transforms import BaseTransform
from mmengine.config import Config
from mmengine.device import get_device
from mmengine.registry import DefaultScope
from mmengine.runner import load_checkpoint
from mmocr.registry import MODELS, TRANSFORMS
from torch.utils.data import get_worker_info

from geoalign import geo_align
from nask.datasets import ResizeShortSide
from nask_core.errors import InputError
from nask_core.geometry.crops import crop_bounding_box
from nask_core.io.images import read_stored_pixels
from nask_core.structures.page import Page, UnsupportedPageError


@TRANSFORMS.register_module()
class PoolAppearance(BaseTransform):
    """Pool each region's bounding box into a feature vector. It must precede any augmentation.

    Args:
        size: Side of the pooled grid. A vector has `size` ** 2 values from the grayscale page, or that many per
            channel from a detector.
        config: Config path of an MMOCR detector, whose neck's features are pooled instead of the page's pixels.
        weights: Checkpoint path of that detector.
        short_side: Short side, in pixels, to which the page is resized for the detector.
        remember: Whether to cache each page's features for later epochs.
        device: Device of the detector; by default a GPU if there is one. Data loader workers always use the CPU.
    """

    def __init__(
        self,
        size: int = 32,
        config: str | None = None,
        weights: str | None = None,
        short_side: int = 1440,
        remember: bool = False,
        device: str | None = None,
    ) -> None:
        if (config is None) != (weights is None):
            raise ValueError(f'PoolAppearance requires both config and weights, or neither; got {config=}, {weights=}')
        self.size = size
        self.device = device or get_device()
        self.resize = ResizeShortSide(short_side)
        self.cache: dict[str | None, np.ndarray] | None = {} if remember else None
        self.detector = None
        if config is not None:
            with DefaultScope.overwrite_default_scope('mmocr'):  # the scope is unset outside a runner
                self.detector = MODELS.build(Config.fromfile(config).model).eval()
            load_checkpoint(self.detector, weights, map_location='cpu', strict=True)

    def transform(self, results: dict[str, Any]) -> dict[str, Any]:
        """Return `results` with the `appearance` of its `page` set to a (regions, features) array."""
        page = results['page']
        if page.texts:
            cache = {} if self.cache is None else self.cache
            if page.img_path not in cache:
                cache[page.img_path] = self._pool_page(page)
            results['page'] = replace(page, appearance=cache[page.img_path])
        return results

    def _pool_page(self, page: Page) -> np.ndarray:
        if page.img_path is None:
            raise UnsupportedPageError("appearance features need the page's image: specify the image directory")
        try:
            image = read_stored_pixels(page.img_path)
        except InputError as error:
            raise UnsupportedPageError(str(error)) from error
        if self.detector is not None:
            return self._pool_detector_features(self.detector, image, page)
        gray, size = cv2.cvtColor(image, cv2.COLOR_BGR2GRAY), (self.size, self.size)
        crops = [
            cv2.resize(crop_bounding_box(gray, polygon)[0], size, interpolation=cv2.INTER_AREA)
            for polygon in page.polygons
        ]
        return np.reshape(crops, (len(crops), -1)).astype(np.float32) / 127.5 - 1

    @torch.no_grad()
    def _pool_detector_features(self, detector: Any, image: np.ndarray, page: Page) -> np.ndarray:
        detector.to('cpu' if get_worker_info() else self.device)  # a forked process cannot use CUDA
        resized = torch.from_numpy(self.resize({'img': image})['img']).permute(2, 0, 1)
        features = detector.extract_feat(detector.data_preprocessor({'inputs': [resized]})['inputs'])
        features = features if isinstance(features, torch.Tensor) else features[0]
        scale = np.divide(features.shape[:1:-1], image.shape[1::-1])
        bounds = [(polygon.min(0) * scale, polygon.max(0) * scale) for polygon in page.polygons]
        rois = features.new_tensor([[0, *(low + high) / 2, *(high - low), 0] for low, high in bounds])
        return geo_align(features, rois, None, (self.size, self.size), 1, 2).flatten(1).cpu().numpy()
