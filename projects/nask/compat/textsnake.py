"""Fix TextSnake's targets under NumPy 2, whose float32 angles `cv2.fillPoly` rejects as a color."""

from typing import Any

import numpy as np
from mmocr.models.textdet.module_losses import TextSnakeModuleLoss
from mmocr.registry import MODELS


class Float64TextSnakeModuleLoss(TextSnakeModuleLoss):
    """Compute TextSnake's loss with center-region targets drawn from float64 coordinates."""

    def _draw_center_region_maps(self, top: Any, bottom: Any, center: Any, *args: Any) -> None:
        super()._draw_center_region_maps(*(np.asarray(line, dtype=np.float64) for line in (top, bottom, center)), *args)


def register_module_loss() -> None:
    """Register `Float64TextSnakeModuleLoss` as `TextSnakeModuleLoss` under NumPy 2."""
    if np.lib.NumpyVersion(np.__version__) >= '2.0.0':
        MODELS.register_module('TextSnakeModuleLoss', force=True, module=Float64TextSnakeModuleLoss)
