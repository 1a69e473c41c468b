"""The torch implementations of `RecognitionBackend` and `LinkingBackend`."""

import os
import statistics
from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
from mmengine.dataset import Compose, pseudo_collate
from mmocr.models.textrecog.recognizers import EncoderDecoderRecognizer

from coo.linking import BaseLinker
from coo.recognition.attention import CanvasEncoder
from coo.recognition.ctc import ReaderBackbone
from nask.apis.acceleration import fold_batch_norms, resolve_device, select_fastest_dtype
from nask.apis.device_thread import count_workers, run_on_device
from nask.apis.loading import build_model, open_config
from nask_core import zoo
from nask_core.comics.recognition.canvas import MAX_ASPECT_RATIO
from nask_core.errors import ModelError
from nask_core.structures.page import Chain, Page
from nask_core.structures.recognition import RecognitionResult

PAGE_DATASET_TYPES = 'COORecogDataset', 'ComicRegionDataset'  # their pipelines take a whole page, not a crop
CTC_MAX_ASPECT_RATIO = 5.5


class TorchRecognitionBackend:
    """A `RecognitionBackend` that runs a config's test pipeline and model on torch.

    Args:
        model: A pretrained recognizer's name, or the config of any MMOCR recognizer. The default is `coo-reader`.
        weights: A safetensors file or a training checkpoint. A pretrained model has its own.
        device: Such as 'cpu' or 'cuda:1'. The default is a GPU if there is one.
        dtype: The inference precision. The default is the fastest that `device` supports natively.
    """

    def __init__(
        self,
        model: str | os.PathLike | None,
        weights: str | os.PathLike | None,
        device: str | None,
        dtype: torch.dtype | None = None,
    ) -> None:
        self.device = resolve_device(device)
        self.dtype = dtype or select_fastest_dtype(self.device)
        self.workers = count_workers(self.device)
        with open_config(model, weights, zoo.RECOGNITION) as (config, weights_path):
            dataset = config.test_dataloader.dataset
            steps = [step for step in dataset.pipeline if not step.type.startswith('Load')]
            if any(step.type == 'RotateTallText' and step.get('min_length') != 0 for step in steps):
                raise ModelError(f'the test pipeline of {model} uses ground-truth texts, so it cannot read new pages')
            self.pipeline = Compose(steps if dataset.type in PAGE_DATASET_TYPES else [{'type': 'CropRegion'}, *steps])
            self.model = build_model(config, weights_path, EncoderDecoderRecognizer, 'a recognizer')
        self.max_aspect_ratio: float | None = None
        if isinstance(getattr(self.model, 'backbone', None), ReaderBackbone):
            self.model.backbone, self.max_aspect_ratio = fold_batch_norms(self.model.backbone), CTC_MAX_ASPECT_RATIO
        elif isinstance(getattr(self.model, 'encoder', None), CanvasEncoder):
            encoder = self.model.encoder
            encoder.convolutions, self.max_aspect_ratio = fold_batch_norms(encoder.convolutions), MAX_ASPECT_RATIO
        self.model.to(self.device)

    def recognize_batch(self, image: np.ndarray, polygons: Sequence[np.ndarray]) -> list[RecognitionResult]:
        """Return the transcription of each of the (n, 2) `polygons` in a BGR `image`."""
        page = {'img': image, 'img_path': '', 'img_shape': image.shape[:2], 'ori_shape': image.shape[:2]}
        batch = [self.pipeline({**page, 'gt_polygons': [polygon]}) for polygon in polygons]
        data_samples = run_on_device(self.device, self.dtype, partial(self.model.test_step, pseudo_collate(batch)))
        predictions = [sample.pred_text for sample in data_samples]
        return [
            RecognitionResult(
                prediction.item,
                statistics.fmean(prediction.score or [0]),
                prediction.get('presence', 1),
                prediction.get('alternatives', ()),
            )
            for prediction in predictions
        ]


class TorchLinkingBackend:
    """A `LinkingBackend` that runs a config's test pipeline and model on torch.

    Args:
        model: A pretrained linker's name or a config. The default is `coo-linker`.
        weights: A safetensors file or a training checkpoint. A pretrained model has its own.
        device: Such as 'cuda'. The default is the CPU.
    """

    workers = 1

    def __init__(self, model: str | os.PathLike | None, weights: str | os.PathLike | None, device: str | None) -> None:
        self.device = resolve_device(device or 'cpu')
        with open_config(model, weights, zoo.LINKING) as (config, weights_path):
            self.model = build_model(config, weights_path, BaseLinker, 'a linker').to(self.device)
            self.pipeline = Compose(config.test_dataloader.dataset.pipeline)

    def prepare_page(self, page: Page) -> Page:
        """Return `page` after the test pipeline, or raise `UnsupportedPageError`."""
        page = self.pipeline({'page': page})['inputs']
        self.model.validate_page(page)
        return page

    @torch.inference_mode()
    def predict_links(self, pages: Sequence[Page]) -> list[list[Chain]]:
        """Return the raw links of each of `pages`."""
        return self.model.predict(pages)
