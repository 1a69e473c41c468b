"""A progress bar that is shown only on a terminal."""

import sys
from collections.abc import Iterable, Iterator, Sized
from typing import TypeVar

Item = TypeVar('Item')


def track_progress(items: Iterable[Item], description: str, count: int | None = None) -> Iterator[Item]:
    """Yield `items`, with a bar labeled `description` on stderr. `count` is the total if `items` has no length."""
    count = len(items) if isinstance(items, Sized) else count
    if (count or 0) < 2 or not sys.stderr.isatty():
        yield from items
        return
    from rich.console import Console  # slow to import
    from rich.progress import MofNCompleteColumn, Progress

    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    # By default, rich redirects stdout to the bar's stream while the bar is shown.
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as progress:
        yield from progress.track(items, count, description=description)
