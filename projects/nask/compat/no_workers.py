"""Support `num_workers=0` in a config with `persistent_workers=True`, which torch rejects."""

from functools import wraps
from typing import Any

from mmengine.runner import Runner

_original_build_dataloader = Runner.build_dataloader


@wraps(_original_build_dataloader)
def _build_dataloader(dataloader: Any, *args: Any, **kwargs: Any) -> Any:
    if isinstance(dataloader, dict) and dataloader.get('persistent_workers') and not dataloader.get('num_workers'):
        dataloader = type(dataloader)(dataloader, persistent_workers=False)
    return _original_build_dataloader(dataloader, *args, **kwargs)


def allow_zero_workers() -> None:
    """Make `Runner.build_dataloader` disable `persistent_workers` when `num_workers` is 0."""
    Runner.build_dataloader = staticmethod(_build_dataloader)
