"""List the files in directories and archives without reading them."""

import os
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path, PurePosixPath
from typing import IO, Any, Generic, NoReturn, TypeVar

from nask_core.errors import InputError, summarize_error
from nask_core.io.file_types import ARCHIVE_SUFFIXES
from nask_core.io.memory_errors import translate_memory_errors

Content = TypeVar('Content')
Loader = Callable[[IO[bytes]], Content]


@cache
def _build_natural_sort_key() -> Callable[[Any], Any]:
    from natsort import natsort_keygen, ns  # lazy: it takes 15 ms, and a single file needs no sorting

    return natsort_keygen(alg=ns.PATH | ns.IGNORECASE)


def natural_sort_key(path: str | os.PathLike) -> Any:
    """Return the case-insensitive sort key of `path` under which `2.jpg` precedes `10.jpg`."""
    return _build_natural_sort_key()(path)


@dataclass(frozen=True)
class Source(Generic[Content]):
    """A lazily loaded input item, such as one image or one page of a document."""

    label: str  # identifies the source in messages
    name: PurePosixPath  # path relative to the input that contains it
    group: str  # name of that input, which disambiguates results from different inputs
    load: Callable[[], Content]
    open: Callable[[], AbstractContextManager[IO[bytes]]] | None = None  # the whole file; None for a PDF or TIFF page

    def read(self) -> Content:
        """Load and return the content. A failure raises an `InputError` prefixed with `label`."""
        with translate_memory_errors(self.label):
            try:
                return self.load()
            except (InputError, OSError) as error:
                raise InputError(f'{self.label}: {summarize_error(error)}') from error


@dataclass(frozen=True)
class Entry:
    """A file on disk, in an archive or in memory. `label`, `name` and `group` are as in `Source`."""

    label: str
    name: PurePosixPath
    group: str
    open: Callable[[], AbstractContextManager[IO[bytes]]]
    path: Path | None = None  # None unless the file is on disk
    listing_failed: bool = False  # placeholder for a directory or archive that could not be listed

    def to_source(self, load: Loader[Content]) -> Source[Content]:
        """Return a source that opens this file and passes it to `load`."""

        def read_content() -> Content:
            with self.open() as file:
                return load(file)

        return Source(self.label, self.name, self.group, read_content, self.open)

    def to_failed_source(self, message: str) -> Source[Any]:
        """Return a source that raises an `InputError` with `message` when read."""
        return Source(self.label, self.name, self.group, partial(_raise_input_error, message))


def _raise_input_error(message: str) -> NoReturn:
    raise InputError(message)


def resolve_path(path: str | os.PathLike) -> Path:
    """Return `path` with symbolic links resolved. Unlike `Path.resolve`, it never raises for a symbolic link loop."""
    return Path(os.path.realpath(path))


def build_file_entry(path: Path) -> Entry:
    """Return the entry for the single file at `path`."""
    return Entry(
        str(path), PurePosixPath(path.name or 'input'), resolve_path(path).parent.name, lambda: path.open('rb'), path
    )


def _build_failed_entry(path: Path, error: Exception) -> Entry:
    name = PurePosixPath(path.name or 'input')
    return Entry(str(path), name, path.name, partial(_raise_input_error, summarize_error(error)), listing_failed=True)


def list_entries(path: Path, excluded_directories: Collection[Path] = ()) -> list[Entry]:
    """Return the non-hidden files of the directory or archive at `path`, in natural sort order.

    `excluded_directories` are not traversed. Any other `path` gives one entry, and so does a listing error.
    """
    try:
        if path.is_dir():
            return _sort_entries(_walk_directory(path, excluded_directories))
        if path.suffix.lower() in ARCHIVE_SUFFIXES:
            return list_archive(path, str(path), PurePosixPath(), path.stem)
    except (InputError, OSError) as error:
        return [_build_failed_entry(path, error)]
    return [build_file_entry(path)]


def list_files(
    path: Path, suffixes: Collection[str], load: Loader[Content], excluded_directories: Collection[Path] = ()
) -> list[Source[Content]]:
    """Return a source, read with `load`, for each entry of `list_entries(path, excluded_directories)` with `suffixes`.

    A file that `path` names directly is included regardless of its suffix, and so is a listing error.
    """
    return [
        entry.to_source(load)
        for entry in list_entries(path, excluded_directories)
        if entry.name.suffix.lower() in suffixes or entry.path == path or entry.listing_failed
    ]


def list_archive(file: Path | IO[bytes], label: str, directory: PurePosixPath, group: str) -> list[Entry]:
    """Return the non-hidden members of the zip `file` as entries of `group`, in natural sort order.

    `label` prefixes their labels, and `directory` their names.
    """
    from nask_core.io.archives import Archive, sanitize_relative_path  # lazy: most inputs are not archives

    archive = Archive(file)
    return _sort_entries(
        Entry(f'{label}/{name}', directory / relative_path, group, partial(archive.open, member))
        for name, member in archive.members
        if (relative_path := sanitize_relative_path(name)).name and not any(map(_is_hidden, relative_path.parts))
    )


def _sort_entries(entries: Iterable[Entry]) -> list[Entry]:
    entries = list(entries)
    return sorted(entries, key=lambda entry: natural_sort_key(entry.name)) if len(entries) > 1 else entries


def _is_hidden(name: str) -> bool:
    return name.startswith('.') or name == '__MACOSX'


def _walk_directory(root: Path, excluded_directories: Collection[Path]) -> Iterator[Entry]:
    group = resolve_path(root).name
    errors: list[OSError] = []
    for parent, subdirectory_names, file_names in os.walk(root, onerror=errors.append, followlinks=True):
        parent_path = Path(parent)
        # Prune symbolic links to ancestors, which would recurse forever.
        pruned_paths = (
            {
                resolve_path(directory)
                for directory in (*excluded_directories, parent_path, *parent_path.absolute().parents)
            }
            if subdirectory_names
            else set()
        )
        subdirectory_names[:] = [
            name
            for name in subdirectory_names
            if not _is_hidden(name) and resolve_path(parent_path / name) not in pruned_paths
        ]
        directory = PurePosixPath(parent_path.relative_to(root).as_posix())
        for path in (parent_path / file for file in file_names if not _is_hidden(file)):
            yield Entry(str(path), directory / path.name, group, partial(_open_regular_file, path), path)
    yield from (_build_failed_entry(Path(error.filename), error) for error in errors)


def _open_regular_file(path: Path) -> IO[bytes]:
    if path.is_fifo():  # opening a FIFO blocks until it has a writer
        raise InputError('is a pipe, not a file')
    return path.open('rb')
