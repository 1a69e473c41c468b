import io
import json

import cv2
import numpy as np
import pytest
from PIL import Image

from detection_metrics import compute_hmean
from nask_core import Detector, InputError, ModelError, zoo


@pytest.fixture(scope='module')
def detector():
    return Detector()


def test_detector_returns_same_result_for_every_input_type(detector, badge):
    expected, content = detector(badge), badge.read_bytes()
    assert (expected.width, expected.height, len(expected.polygons), len(expected.scores)) == (900, 640, 6, 6)
    for image in (str(badge), content, io.BytesIO(content), Image.open(badge), cv2.imread(str(badge))):
        assert detector(image) == expected


def test_stream_yields_results_in_input_order(detector, badge, tmp_path):
    photo = Image.open(badge)
    pages = [photo.crop((0, 0, 900 - 70 * index, 640)) for index in range(6)]
    pages[0].save(tmp_path / 'scan.tif', save_all=True, append_images=pages[1:])
    *results, error = (outcome.result for outcome in detector.stream([tmp_path, 'missing.png']))
    assert results == [detector(page) for page in pages]
    assert isinstance(error, InputError)


def test_call_rejects_invalid_and_multiple_images(detector, badge):
    for image, message in ((b'no image', 'not an image'), (badge.parent, r'use stream\(\)')):
        with pytest.raises(InputError, match=message):
            detector(image)


def test_detector_rejects_invalid_models(tmp_path):
    (tmp_path / 'truncated.onnx').write_bytes((zoo.ONNX_DIRECTORY / 'nask-fast.onnx').read_bytes()[:9999])
    for model, message in [
        ('nask-slow', r'nor a pretrained model \(nask-fast, nask-base, nask-comic\)'),
        ('coo-reader', 'is a model for Text Recognition'),
        (tmp_path / 'truncated.onnx', 'is corrupt'),
        (tmp_path / 'missing.onnx', 'No such file'),
    ]:
        with pytest.raises(ModelError, match=message):
            Detector(model)


def test_detector_options_do_not_affect_shared_backend(detector, badge):
    expected = detector(badge)
    assert Detector(detector.backend, min_score=1)(badge).polygons == []
    assert Detector(detector.backend, short_side=320)(badge) == Detector(short_side=320)(badge) != expected
    assert detector(badge) == expected


def test_detector_reaches_hmean_on_total_text(detector, real_data):
    root = real_data / 'totaltext'
    images = json.loads((root / 'textdet_val.json').read_bytes())['data_list']
    outcomes = detector.stream([root / image['img_path'] for image in images])
    comparisons = []
    for image, (*_, detections) in zip(images, outcomes, strict=True):
        ground_truth = [instance['polygon'] for instance in image['instances']]
        # One block of small print has the text '##', a mistyped '###', and so lacks the flag.
        ignored = [instance['ignore'] or instance['text'] == '##' for instance in image['instances']]
        comparisons.append((ground_truth, detections.polygons, ignored))
    assert compute_hmean(*comparisons) > 0.81


def test_stream_uses_backend_batch_size_except_for_iterator(monkeypatch):
    detector, batch_sizes, images = Detector(short_side=32), [], [np.zeros((8, 8, 3), np.uint8)] * 3
    monkeypatch.setattr(detector.backend, 'batch_size', 3)
    monkeypatch.setattr(detector, 'detect', lambda batch: batch_sizes.append(len(batch)) or batch)
    list(detector.stream(images))
    list(detector.stream(iter(images)))
    assert batch_sizes == [3, 1, 1, 1]
