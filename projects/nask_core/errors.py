"""Errors that the user can fix. Each message is one line that names the offending file or value."""

from importlib.util import find_spec


class InputError(ValueError):
    """An input file, directory or archive cannot be read, or an output cannot be written."""


class ModelError(ValueError):
    """A model's name, config, weights or device cannot be used."""


class SetupError(RuntimeError):
    """A dependency is missing or cannot be loaded.

    It is not an `ImportError`, because mmengine replaces those with advice about PYTHONPATH.
    """


def require_extra(module: str, extra: str) -> None:
    """Raise a `ModelError` with the install command for `extra` if `module` is not installed."""
    if find_spec(module) is None:
        raise ModelError(f"this needs {module}: run pip install '.[{extra}]' in a clone of nask")


def summarize_error(error: BaseException) -> str:
    """Return a one-line description of `error`, without the errno and file name of an `OSError`."""
    if isinstance(error, MemoryError):
        return 'needs more memory than is free'
    message = getattr(error, 'strerror', None) or str(error).strip() or type(error).__name__
    return message.splitlines()[0]
