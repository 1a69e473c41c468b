"""The parts of nask that need neither torch nor OpenMMLab. Each public name is imported on first access."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from nask_core.comics.linker import Linker
    from nask_core.comics.reader import ComicReader
    from nask_core.detection.detector import Detector
    from nask_core.detection.proposals import Proposals
    from nask_core.errors import InputError, ModelError
    from nask_core.scene_text.crops import crop_words
    from nask_core.scene_text.reader import SceneReader

# ONNX Runtime reads this variable when it is imported, whether by nask, RapidOCR or torch's exporter.
os.environ['ORT_DISABLE_TELEMETRY'] = '1'

__all__ = ['ComicReader', 'Detector', 'InputError', 'Linker', 'ModelError', 'Proposals', 'SceneReader', 'crop_words']

_MODULES = {
    'ComicReader': 'comics.reader',
    'Detector': 'detection.detector',
    'InputError': 'errors',
    'Linker': 'comics.linker',
    'ModelError': 'errors',
    'Proposals': 'detection.proposals',
    'SceneReader': 'scene_text.reader',
    'crop_words': 'scene_text.crops',
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f'module {__name__!r} has no attribute {name!r}')
    return getattr(import_module(f'{__name__}.{_MODULES[name]}'), name)
