"""Padded batches give each image the result that it has alone."""

import copy
import math
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
from torch import nn

from nask.apis import device_thread
from nask.apis.backend import TorchDetectionBackend
from nask.apis.padded_predictor import PaddedPredictor
from nask.apis.padding import MAX_BATCH_PIXELS, is_padding_exact, plan_padded_batches

SAMPLES = Path(__file__).parents[3] / 'samples'


@pytest.mark.parametrize('seed', range(5))
def test_plan_covers_each_image_once_within_pixel_limit(seed):
    shapes = [tuple(shape) for shape in (32 * np.random.default_rng(seed).integers(1, 70, (200, 2))).tolist()]
    batches = plan_padded_batches(shapes)
    assert sorted(index for batch in batches for index in batch.indices) == list(range(len(shapes)))
    for batch in batches:
        assert np.less_equal([shapes[index] for index in batch.indices], batch.shape).all()
        assert len(batch.indices) <= batch.slot_count <= MAX_BATCH_PIXELS / math.prod(batch.shape)


def test_plan_separates_orientations_and_much_smaller_images():
    batches = plan_padded_batches([(640, 864), (864, 640), (640, 1152), (128, 128), (640, 640), (800, 640)])
    assert batches == [((640, 1152), [2, 0, 4]), ((896, 640), [5, 1]), ((128, 128), [3])]


@pytest.mark.parametrize(('name', 'path'), [('nask-fast', 'photos/badge.jpg'), ('nask-comic', 'comic/page.png')])
def test_padded_batch_matches_each_image_alone(name, path):
    backend = TorchDetectionBackend(name, device='cpu', dtype=torch.float32)
    image = cv2.resize(cv2.imread(str(SAMPLES / path)), None, fx=0.3, fy=0.3, interpolation=cv2.INTER_AREA)
    images = [image[:, :-70], image, image[:-50], image[:, 70:], image[:5, :5]]  # the crops cut through words
    expected_outputs = [backend.detect([image], 1)[0] for image in images]
    backend.model.data_preprocessor = backend.model.data_preprocessor.fallback
    assert is_padding_exact(backend.model)
    backend.padded_predictor = PaddedPredictor(backend.model, backend.device, backend.dtype)
    backend.predict_batch = None  # so that falling back to it fails
    assert expected_outputs[1].detections.scores
    for actual, expected in zip(backend.detect(images, 1), expected_outputs, strict=True):
        assert actual.detections.scores == pytest.approx(expected.detections.scores, abs=1e-4)
        assert actual.detections.polygons == [pytest.approx(ring, abs=0.01) for ring in expected.detections.polygons]
        assert actual.text_cells == pytest.approx(expected.text_cells, rel=1e-4)
        assert (actual.short_side or 0) == pytest.approx(expected.short_side or 0, rel=1e-4)


class MeanSubtraction(nn.Module):
    def forward(self, features):
        return features - features.mean((2, 3), keepdim=True)


def test_padding_is_rejected_for_module_that_mixes_all_positions(inferencer):
    model = copy.deepcopy(inferencer.model)
    model.data_preprocessor = model.data_preprocessor.fallback
    predictor = PaddedPredictor(model, torch.device('cpu'), torch.float32)
    packed_images = [inferencer.pipeline({'img': np.zeros((32, 32, 3), np.uint8), 'img_path': ''})]
    assert predictor.is_applicable(packed_images)
    model.neck.attention = MeanSubtraction()
    assert not predictor.is_applicable(packed_images)
    assert not is_padding_exact(model)


def test_gpu_calls_share_one_thread_and_may_nest():
    def run_on_gpu(function):
        return device_thread.run_on_device(torch.device('cuda', 0), torch.float32, function)

    with ThreadPoolExecutor(3) as pool:
        (thread,) = set(pool.map(run_on_gpu, [threading.current_thread] * 6))
    assert run_on_gpu(lambda: run_on_gpu(threading.current_thread)) is thread is not threading.current_thread()
    assert not run_on_gpu(torch.is_grad_enabled)
    with pytest.raises(ZeroDivisionError):
        run_on_gpu(lambda: 1 / 0)
