"""Adapts any MMOCR recognizer to the `reader` argument of `SceneReader`."""

import os
import statistics
from collections.abc import Callable, Sequence
from pathlib import Path

import mmocr
import numpy as np
import torch
from mmengine.config import Config
from mmengine.dataset import pseudo_collate
from mmengine.registry import init_default_scope
from mmocr.apis import TextRecInferencer
from mmocr.models.textrecog.recognizers import BaseRecognizer
from torch import nn

from nask.apis.acceleration import resolve_device
from nask.apis.loading import build_model, open_config
from nask_core import zoo
from nask_core.errors import ModelError
from nask_core.structures.recognition import RecognitionResult

MMOCR_CONFIGS = Path(mmocr.__file__).parent / '.mim' / 'configs' / 'textrecog'
BATCH_SIZE = 16


class _StrictTextRecInferencer(TextRecInferencer):
    def _init_model(self, cfg: Config, weights: Path, device: torch.device) -> nn.Module:
        # mmengine's version unpickles the weights, and ignores mismatched keys.
        return build_model(cfg, weights, BaseRecognizer, 'a recognizer').to(device)

    # mmengine's versions of these two print warnings that no user can act on.
    def _init_collate(self, cfg: Config) -> Callable:
        return pseudo_collate

    def _init_visualizer(self, cfg: Config) -> None:
        return None


class MMOCRRecogniser:
    """Implements `WordRecogniser` with an MMOCR recognizer.

    Args:
        config: A config file, or the name of one of MMOCR's, such as `crnn_mini-vgg_5e_mj`.
        weights: Its checkpoint.
        device: Such as 'cpu' or 'cuda:1'. The default is a GPU if there is one.
    """

    crop_height = None  # the config's test pipeline resizes each crop
    workers = 1

    def __init__(self, config: str | os.PathLike, weights: str | os.PathLike, device: str | None = None) -> None:
        mmocr_configs = {path.stem: path for path in MMOCR_CONFIGS.glob('*/[!_]*.py')}
        path = Path(config) if Path(config).is_file() else mmocr_configs.get(os.fspath(config).removesuffix('.py'))
        if path is None:
            raise ModelError(f"{config} is neither a config file nor the name of one of MMOCR's recognizers")
        resolved_device = resolve_device(device)
        init_default_scope('mmocr')  # the scope that `open_config` sets ends with its block
        with open_config(path, weights, zoo.RECOGNITION) as (loaded_config, weights_path):
            self.inferencer = _StrictTextRecInferencer(loaded_config, weights_path, resolved_device)
            self.read([np.zeros((32, 100, 3), np.uint8)])  # fails early if the pipeline needs more than a crop

    @torch.no_grad()
    def read(self, crops: Sequence[np.ndarray]) -> list[RecognitionResult]:
        """Return the text and the mean character score of each of the (H, W, 3) BGR `crops`."""
        batches = self.inferencer.preprocess(list(crops), BATCH_SIZE)
        labels = [data_sample.pred_text for _, batch in batches for data_sample in self.inferencer.forward(batch)]
        return [RecognitionResult(label.item.strip(), statistics.fmean(label.score or [0])) for label in labels]
