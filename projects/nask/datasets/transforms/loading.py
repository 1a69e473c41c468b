"""Transforms that load an image and convert it to the size and color that the network expects."""

import io
from typing import Any

import numpy as np
from mmcv.transforms import BaseTransform
from mmengine import fileio
from mmocr.apis.inferencers.base_mmocr_inferencer import BaseMMOCRInferencer
from mmocr.datasets.transforms import LoadImageFromFile
from mmocr.registry import TRANSFORMS

from nask.datasets.image_cache import ImageCache
from nask_core.detection.resize import ShortSideResizer, to_gray_bgr
from nask_core.errors import InputError
from nask_core.io.images import decode_image


@TRANSFORMS.register_module()
class LoadImage(LoadImageFromFile):
    """Load an image with the decoder of `nask detect`, since OpenCV's drops transparency and darkens 12-bit scans.

    Args:
        color_type: 'color_ignore_orientation' keeps the file's stored pixels, to which annotations refer. 'color'
            applies its EXIF orientation.
        **kwargs: Passed to MMOCR's `LoadImageFromFile`, such as `min_size` and `ignore_empty`.
    """

    def __init__(self, color_type: str = 'color_ignore_orientation', **kwargs: Any) -> None:
        if color_type not in ('color', 'color_ignore_orientation'):
            raise ValueError(f"color_type must be 'color' or 'color_ignore_orientation', got {color_type!r}.")
        super().__init__(color_type=color_type, **kwargs)

    def transform(self, results: dict[str, Any]) -> dict[str, Any] | None:
        """Return `results` with the image at its 'img_path', or `None` for an invalid file with `ignore_empty`."""
        path = results['img_path']
        try:
            image = self._read_image(path)
            if min(image.shape[:2]) < self.min_size:
                raise InputError(f'has a side shorter than min_size={self.min_size} pixels')
        except (InputError, OSError) as error:
            if self.ignore_empty:
                return None
            if isinstance(error, OSError):
                raise
            raise OSError(f'{path}: {error}') from error
        image = image.astype(np.float32) if self.to_float32 else image
        return {**results, 'img': image, 'img_shape': image.shape[:2], 'ori_shape': image.shape[:2]}

    def _read_image(self, path: str) -> np.ndarray:
        return decode_image(io.BytesIO(fileio.get(path, backend_args=self.backend_args)), self.color_type == 'color')


# MMOCR's inferencers identify a pipeline's loading step by its type name.
BaseMMOCRInferencer.loading_transforms = [*BaseMMOCRInferencer.loading_transforms, 'LoadImage']


@TRANSFORMS.register_module()
class LoadCachedImage(LoadImage):
    """Load an image as `LoadImage` does, through a cache of decoded images that the loader's workers share.

    Args:
        megabytes: Capacity of the cache, in MiB.
        **kwargs: Passed to `LoadImage`.
    """

    def __init__(self, megabytes: int = 2500, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.cache = ImageCache(megabytes * 2**20)

    def _read_image(self, path: str) -> np.ndarray:
        image = self.cache.get_image(path)
        if image is None:
            self.cache.store_image(path, image := super()._read_image(path))
        return image


@TRANSFORMS.register_module()
class ToGrey(BaseTransform):
    """Convert the image to three-channel grayscale, for a model that was trained without color."""

    def transform(self, results: dict[str, Any]) -> dict[str, Any]:
        """Return `results` with a grayscale image."""
        results['img'] = to_gray_bgr(results['img'])
        return results


@TRANSFORMS.register_module()
class ResizeShortSide(ShortSideResizer, BaseTransform):
    """Resize the image by its shorter side.

    Put it before `LoadOCRAnnotations`, so that the annotations stay in the pixels of the file.

    Args:
        short_side: Target length of the shorter side, in pixels.
        max_enlargement: Maximum scale factor, which applies to very small images.
        max_pixels: Maximum pixel count, which bounds the memory use on a very long image.
        multiple: Both sides are rounded to a multiple of this, so that no padding is needed.
        min_aspect: An image whose height is less than this times its width is treated as several pages of that
            aspect ratio, so that a spread and a single page get the same scale.
    """

    def transform(self, results: dict[str, Any]) -> dict[str, Any]:
        """Return `results` resized by its 'target_scale', or else by the default scale for its image size."""
        height, width = results['img'].shape[:2]
        results['img'] = self.resize(results['img'], results.get('target_scale'))
        size = results['img'].shape[1::-1]
        results['img_shape'] = size[1], size[0]
        results['scale_factor'] = size[0] / width, size[1] / height
        if 'instances' in results and 'gt_polygons' in results:  # browse_dataset.py loads the annotations first
            scaled = (
                polygon.reshape(-1, 2) * np.float32(results['scale_factor']) for polygon in results['gt_polygons']
            )
            results['gt_polygons'] = [polygon.ravel() for polygon in scaled]
            if 'gt_bboxes' in results:
                results['gt_bboxes'] = results['gt_bboxes'] * np.float32(results['scale_factor'] * 2)
        return results
