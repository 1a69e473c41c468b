import threading

import pytest

from nask_cli.backends import start_backend
from nask_core import ModelError
from nask_core.detection.backend import build_detection_backend


def get_current_thread(*_):
    return threading.current_thread()


def test_start_backend_calls_torch_factory_on_calling_thread():
    get_backend = start_backend(build_detection_backend, get_current_thread, None, None, 'cuda', threads=1)
    assert get_backend() is threading.current_thread()


def test_start_backend_raises_when_backend_is_requested():
    get_backend = start_backend(build_detection_backend, get_current_thread, 'missing.onnx', None, None, threads=1)
    with pytest.raises(ModelError, match=r'missing\.onnx'):
        get_backend()
