"""Keeps an output directory's `effects.csv` and `index.html` consistent with its records."""

import base64
import csv
import io
import json
import os
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import quote

from nask_core.errors import InputError, summarize_error
from nask_core.glossary.lookup import Glossary
from nask_core.io.atomic_write import write_atomically
from nask_core.io.generated_files import SOURCE_COPY, VISUALIZATION
from nask_core.io.text_parsing import escape_formula
from nask_core.results.exporters.effects import PageEffects, iterate_page_effects
from nask_core.results.manifest import Manifest
from nask_core.results.page_files import PageFiles
from nask_core.results.provenance import hash_bytes, hash_file
from nask_core.visualization.fonts import FONT_PATH

TABLE_COLUMNS = 'page', 'number', 'text', 'romaji', 'english', 'score', 'x', 'y'
VIEWER_TEMPLATE_PATH = Path(__file__).with_name('viewer.html')
VIEWER_GENERATOR_TAG = b'<meta name="generator" content="coo read">'
VIEWER_DATA_PATTERN = re.compile(rb'(?<=<script id="data" type="application/json">)[^<]*')
LOW_CONFIDENCE_THRESHOLD = 0.45  # selected on the validation pages
EDITED_TABLE_MESSAGE = (
    'was edited, so it is kept and not updated; rename it, and pass it as --glossary to keep its English'
)

Pages = Sequence[tuple[PurePosixPath, PageEffects | InputError]]


class ReportWriter:
    """Writes the table and the viewer of `output_directory`. Use it while holding the directory's lock."""

    def __init__(self, output_directory: Path) -> None:
        self.output_directory = output_directory
        self.table_path = output_directory / 'effects.csv'
        self.viewer_path = output_directory / 'index.html'
        self._requested_paths: set[Path] = set()
        self._replaceable_hashes: dict[Path, str | None] = {}

    @cached_property
    def manifest(self) -> Manifest:
        """Return the directory's manifest, which is read on first use."""
        return Manifest.from_directory(self.output_directory)

    def request_file(self, path: Path, overwrite: bool) -> None:
        """Have `write_report` create the table or the viewer at `path`, replacing its current edits if `overwrite`."""
        self._requested_paths.add(path)
        if overwrite and (path == self.table_path or self._has_generator_tag()):
            self._replaceable_hashes[path] = hash_file(path)

    def _has_generator_tag(self) -> bool:
        return self.viewer_path.is_file() and VIEWER_GENERATOR_TAG in self.viewer_path.read_bytes()

    def _get_hashes(self, path: Path) -> dict[str, str]:
        return self.manifest.table_hashes if path == self.table_path else self.manifest.viewer_hashes

    def _is_generated(self, path: Path) -> bool:
        """Return whether the table or the viewer at `path` exists and is unedited."""
        if not path.is_file():
            return False
        hashes = self._get_hashes(path)
        # Release 0.4.0 stored no hash of the viewer.
        return hash_file(path) in hashes.values() if hashes else path == self.viewer_path and self._has_generator_tag()

    def _is_user_file(self, path: Path) -> bool:
        is_replaceable = path in self._replaceable_hashes and self._replaceable_hashes[path] == hash_file(path)
        return path.is_file() and not is_replaceable and not self._is_generated(path)

    def write_report(self, may_create: bool) -> tuple[dict[Path, str], dict[Path, str]]:
        """Update the existing files, and create the requested ones if `may_create`.

        Return, by path, the reason why each edited file is kept, and each error's message. A page whose record is
        invalid keeps its previous entries. A file that cannot be updated is deleted, so that none is stale.
        """
        renderers = {self.table_path: self._render_table, self.viewer_path: self._render_viewer}
        try:
            paths = [
                path
                for path in renderers
                if (path in self._requested_paths and (may_create or path.exists())) or self._is_generated(path)
            ]
            pages = list(iterate_page_effects(self.output_directory, Glossary(self.manifest.glossary))) if paths else []
        except (InputError, OSError) as error:
            return {}, {self.table_path: f'cannot update {self.table_path}: {summarize_error(error)}'}
        errors = {
            PageFiles.from_name(self.output_directory, name).record_path: f'{page}; its previous effects stay listed'
            for name, page in pages
            if isinstance(page, InputError)
        }
        kept_messages = {}
        for path in paths:
            try:
                if not self._write_file(path, renderers[path], pages):
                    is_table = path == self.table_path
                    kept_messages[path] = (
                        EDITED_TABLE_MESSAGE if is_table else 'was edited, or is not from coo read, so it is kept'
                    )
            except OSError as error:
                errors[path] = f'cannot write {path}: {summarize_error(error)}'
        return kept_messages, errors

    def _write_file(self, path: Path, render: Callable[[Pages], bytes], pages: Pages) -> bool:
        """Make the file at `path` equal `render(pages)` and return True, or return False if it is the user's."""
        content = render(pages)
        latest_hash, hashes = hash_bytes(content), self._get_hashes(path)
        if hash_file(path) == latest_hash == hashes.get('latest'):
            return True
        if self._is_user_file(path):
            return False
        # The previous hash stays valid, in case the run is interrupted between the two writes.
        earlier_hash = hash_file(path) if self._is_generated(path) else None
        hashes.update(earlier=earlier_hash or latest_hash, latest=latest_hash)
        try:
            self.manifest.write_file()
            write_atomically(path, content)
        except OSError:
            with suppress(OSError):
                if earlier_hash not in (None, latest_hash):
                    path.unlink()
            raise
        return True

    def _read_generated_file(self, path: Path) -> bytes:
        return path.read_bytes() if self._is_generated(path) else b''

    def _render_table(self, pages: Pages) -> bytes:
        """Return the CSV file, with the byte order mark that Excel needs to detect UTF-8."""
        buffer = io.StringIO()
        writer = csv.writer(buffer, quoting=csv.QUOTE_NONNUMERIC)  # inside quotes, no other delimiter can start a cell
        csv.writer(buffer).writerow(TABLE_COLUMNS)
        for name, page in pages:
            page_cell = escape_formula(str(name))
            if isinstance(page, InputError):
                previous_table = io.StringIO(self._read_generated_file(self.table_path).decode('utf-8-sig'), newline='')
                with suppress(csv.Error):
                    rows = [row for row in csv.reader(previous_table)][1:]
                    writer.writerows(
                        [page_cell, int(number), *texts, float(score), int(x), int(y)]
                        for cell, number, *texts, score, x, y in rows
                        if cell == page_cell
                    )
                continue
            for number, *texts, score, x, y, _ in page.effects:
                cells = [escape_formula(str(value)) for value in texts]
                writer.writerow([page_cell, number, *cells, score, max(x, 0), max(y, 0)])
        return buffer.getvalue().encode('utf-8-sig', errors='backslashreplace')

    def _render_viewer(self, pages: Pages) -> bytes:
        entries = []
        for name, page in pages:
            if isinstance(page, PageEffects):
                entries.append(self._serialize_page(name, page))
            elif match := VIEWER_DATA_PATTERN.search(self._read_generated_file(self.viewer_path)):
                with suppress(
                    LookupError, TypeError, ValueError
                ):  # a viewer without a stored hash may have been edited
                    entries += [entry for entry in json.loads(match[0]) if entry['name'] == str(name)]
        # `<` is escaped, so that no name or text can close the script element.
        data = json.dumps(entries).replace('<', r'\u003c').encode()
        html = VIEWER_TEMPLATE_PATH.read_bytes().replace(b'FONT_AS_BASE64', base64.b64encode(FONT_PATH.read_bytes()))
        return VIEWER_DATA_PATTERN.sub(lambda _: data, html, 1)

    def _serialize_page(self, name: PurePosixPath, page: PageEffects) -> dict[str, Any]:
        paths = PageFiles.from_name(self.output_directory, name).image_paths
        image_path = next((paths[kind] for kind in (SOURCE_COPY, VISUALIZATION) if paths[kind].is_file()), None)
        image_url = quote(os.fsencode(image_path.relative_to(self.output_directory).as_posix())) if image_path else ''
        words = [{**effect._asdict(), 'doubtful': effect.score < LOW_CONFIDENCE_THRESHOLD} for effect in page.effects]
        return {'name': str(name), 'width': page.width, 'height': page.height, 'picture': image_url, 'words': words}
