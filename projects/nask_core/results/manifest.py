"""The hidden file that stores an output directory's settings, and the state of its table and viewer."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from nask_core.io.atomic_write import write_json
from nask_core.results.record import read_record
from nask_core.results.table.history import TableHistory

MANIFEST_FILE_NAME = '.effects.json'


@dataclass
class Manifest:
    """The state of an output directory that belongs to no single page.

    Attributes:
        path: The manifest file.
        glossary: The user's English by text.
        left_to_right: The reading order of the pages.
        table_hashes, viewer_hashes: The hashes of the `earlier` and the `latest` content that a run generated.
        history: What each revision of the table listed.
    """

    path: Path
    glossary: dict[str, str] = field(default_factory=dict)
    left_to_right: bool = False
    table_hashes: dict[str, str] = field(default_factory=dict)
    viewer_hashes: dict[str, str] = field(default_factory=dict)
    history: TableHistory = field(default_factory=TableHistory)

    @classmethod
    def from_directory(cls, output_directory: Path) -> 'Manifest':
        """Return the manifest of `output_directory`, with default values if it has none."""
        path = output_directory / MANIFEST_FILE_NAME
        content = read_record(path).content if path.is_file() else {}
        return cls(
            path,
            _to_string_mapping(content.get('glossary')),
            content.get('left_to_right') is True,
            _to_string_mapping(content.get('hashes')),
            _to_string_mapping(content.get('viewer_hashes')),
            TableHistory.from_json(content.get('history')),
        )

    def write_file(self) -> None:
        """Write the manifest atomically."""
        settings = {'glossary': self.glossary, 'left_to_right': self.left_to_right}
        hashes = {'hashes': self.table_hashes, 'viewer_hashes': self.viewer_hashes}
        write_json(self.path, {'version': 1, **hashes, **settings, 'history': self.history.to_json()})


def _to_string_mapping(entries: Any) -> dict[str, str]:
    return {name: str(value) for name, value in entries.items()} if isinstance(entries, dict) else {}
