"""Make `mmcv.ops`, and so `mmocr.models`, importable with mmcv-lite, which has no compiled operators."""

import sys
from collections.abc import Callable
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType
from typing import NoReturn

EXTENSION = 'mmcv._ext'


class _MissingOperators(ModuleType):
    def __getattr__(self, name: str) -> Callable[..., NoReturn]:
        if name.startswith('__'):
            raise AttributeError(name)

        def raise_missing_operator(*args: object, **kwargs: object) -> NoReturn:
            raise RuntimeError(f'The operator {name} needs full mmcv, and mmcv-lite is installed.')

        return raise_missing_operator


def stub_missing_operators() -> None:
    """Import `mmcv.ops` with stubs that raise when called, if the compiled extension is missing."""
    if 'mmcv.ops' in sys.modules or find_spec(EXTENSION) is not None:
        return
    sys.modules[EXTENSION] = _MissingOperators(EXTENSION)
    try:
        import_module('mmcv.ops')
    finally:
        del sys.modules[EXTENSION]  # so that checks for full mmcv still return False
