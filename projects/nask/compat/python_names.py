"""Restore `pkgutil.find_loader`, removed in Python 3.14, with which mmengine and mmcv detect compiled operators."""

import pkgutil
from importlib.util import find_spec


def _find_loader(name: str) -> object:
    spec = find_spec(name)
    return spec and spec.loader


def restore_find_loader() -> None:
    """Define `pkgutil.find_loader` if it is missing."""
    vars(pkgutil).setdefault('find_loader', _find_loader)
