import pytest

from nask_core import ModelError, zoo
from nask_core.detection.backend import build_detection_backend
from nask_core.detection.onnx_backend import OnnxDetectionBackend

ONNX_PATH = zoo.ONNX_DIRECTORY / 'nask-fast.onnx'


def build_fake_torch_backend(*arguments):
    return arguments


@pytest.mark.parametrize(
    ('model', 'device', 'prefer_torch'), [(None, None, False), ('nask-comic', 'cpu', False), (ONNX_PATH, None, True)]
)
def test_build_detection_backend_selects_onnx_runtime(model, device, prefer_torch):
    options = {'torch_factory': build_fake_torch_backend, 'prefer_torch': prefer_torch}
    backend = build_detection_backend(model, None, device, **options)
    assert isinstance(backend, OnnxDetectionBackend)
    assert build_detection_backend(backend, **options) is backend


@pytest.mark.parametrize(
    ('arguments', 'prefer_torch'),
    [
        ((None, None, None), True),
        ((None, 'run.pth', None), False),
        (('nask-fast', None, 'cuda'), False),
        (('config.py', 'run.pth', 'cpu'), False),
    ],
)
def test_build_detection_backend_selects_torch(arguments, prefer_torch):
    backend = build_detection_backend(*arguments, torch_factory=build_fake_torch_backend, prefer_torch=prefer_torch)
    assert backend == arguments


@pytest.mark.parametrize(
    ('arguments', 'message'),
    [
        ((ONNX_PATH, 'run.pth'), 'holds its own weights'),
        ((ONNX_PATH, None, 'cuda'), 'runs on the CPU'),
        (('missing.py',), 'neither a config file'),
    ],
)
def test_build_detection_backend_rejects_invalid_arguments_before_calling_torch(arguments, message):
    with pytest.raises(ModelError, match=message):
        build_detection_backend(*arguments, torch_factory=build_fake_torch_backend)
