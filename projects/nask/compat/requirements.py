"""Report missing or incompatible packages, with the command that fixes them. MMOCR raises a bare assertion."""

from importlib import import_module, metadata
from importlib.util import find_spec

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

from nask_core.errors import SetupError
from nask_core.opencv import check_opencv

PINNED_REQUIREMENTS = {
    'mmengine': 'mmengine',
    'mmcv': 'mmcv-lite==2.0.1',
    'mmdet': 'mmdet==3.1.0',
    'mmocr': 'mmocr==1.0.1',
}
OTHER_PLUGIN_MODULES = 'torch', 'timm', 'safetensors', 'filelock', 'fontTools'  # the rest of the `plugin` extra


def _get_installed_versions(*distributions: str) -> dict[str, str]:
    installed = {name: next(iter(metadata.distributions(name=name)), None) for name in distributions}
    return {name: distribution.version for name, distribution in installed.items() if distribution}


def _get_version_specifier(package: str, dependency: str) -> SpecifierSet:
    """Return the versions of `dependency` that `package` accepts. MMOCR lists them in an extra, and asserts them."""
    requirements = map(Requirement, metadata.requires(package) or ())
    return next(
        (requirement.specifier for requirement in requirements if requirement.name == dependency), SpecifierSet()
    )


def _describe_errors() -> str | None:
    """Return one message with every error and a single command that fixes them all, or None."""
    errors = {name: f'{name} is not installed' for name in PINNED_REQUIREMENTS if find_spec(name) is None}
    versions = _get_installed_versions('mmocr', 'mmdet')
    if versions.keys() == {'mmocr', 'mmdet'}:
        specifier = _get_version_specifier('mmocr', 'mmdet')
        if not specifier.contains(versions['mmdet'], prereleases=True):
            errors['mmdet'] = f'MMOCR {versions["mmocr"]} does not support mmdet {versions["mmdet"]}'
    # Two mmcv distributions overwrite each other's files, so either may be imported.
    mmcv_versions = _get_installed_versions('mmcv', 'mmcv-lite', 'mmcv-full')
    incompatible = [f'{name} {version}' for name, version in mmcv_versions.items() if not version.startswith('2.0.')]
    if incompatible:
        errors['mmcv'] = f'MMOCR needs mmcv 2.0, got {incompatible[0]}'
    if not errors:
        return None
    uninstall_command = f'pip uninstall -y {" ".join(mmcv_versions)} && ' if incompatible else ''
    requirements = ' '.join(PINNED_REQUIREMENTS[name] for name in errors)
    return f'{"; ".join(errors.values())}. Run: {uninstall_command}pip install {requirements}'


def _check_plugin_extra() -> None:
    if missing := [name for name in OTHER_PLUGIN_MODULES if find_spec(name) is None]:
        extra = 'plugin' if find_spec('mmcv') else 'lite'
        advice = f"In a clone of nask, run: pip install '.[{extra}]'"
        raise SetupError(f'This needs the MMOCR plugin, and {missing[0]} is not installed. {advice}')


def check_requirements() -> None:
    """Raise `SetupError` if a requirement is missing or cannot be imported.

    Versions are compared only after an import fails, because MMOCR's main branch accepts more than its release.
    """
    check_opencv()
    _check_plugin_extra()
    try:
        for name in PINNED_REQUIREMENTS:
            import_module(name)
    except (AssertionError, ImportError, RuntimeError):
        if message := _describe_errors():
            raise SetupError(message) from None
        raise
    if find_spec('mmcv._ext') is not None:
        import_module('torch')  # whose libraries the operators link to
        try:
            import_module('mmcv._ext')
        except ImportError:
            raise SetupError(
                "mmcv's operators were built for another torch or CUDA. Rebuild mmcv, or run: "
                f'pip uninstall -y mmcv && pip install {PINNED_REQUIREMENTS["mmcv"]}'
            ) from None
