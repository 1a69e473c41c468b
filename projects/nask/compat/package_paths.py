"""Support `mmocr::` in `_base_`, which mmengine resolves with pkg_resources, removed in setuptools 82."""

from importlib.util import find_spec
from pathlib import Path

from mmengine.config import config


def _is_installed(package: str) -> bool:
    return find_spec(package) is not None


def _get_installed_path(package: str) -> str:
    spec = find_spec(package)
    assert spec is not None and spec.origin is not None, f'{package} is not installed'
    return str(Path(spec.origin).parent)


def patch_package_lookup() -> None:
    """Replace mmengine's package lookup with importlib's if `pkg_resources` is missing."""
    if find_spec('pkg_resources') is None:
        config.is_installed = _is_installed
        config.get_installed_path = _get_installed_path
