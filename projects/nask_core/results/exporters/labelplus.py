"""LabelPlus's translation file, which its Photoshop script converts to text layers."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from nask_core.errors import InputError
from nask_core.glossary.lookup import Glossary
from nask_core.io.sources import natural_sort_key
from nask_core.io.text_parsing import read_text
from nask_core.results.corrected_pages import CorrectedPage
from nask_core.results.table.rows import get_english

# The format version, the label groups and a comment, separated by hyphens.
HEADER_LINES = '1,0', '-', 'Effects', '-', 'Sound effects from coo read', ''
MAX_FILE_BYTES = 2**26
UNCHECKED_GROUP = 'Unchecked'
MAX_GROUPS = 9
_HEADING_PATTERN = re.compile(r'>{8}\[(.*)\]<{8}\s*')


@dataclass(frozen=True)
class TranslationFile:
    """The lines of a translation file: its `header`, and `sections` as pairs of an image's name and its labels."""

    header: Sequence[str] = HEADER_LINES
    sections: Sequence[tuple[str, Sequence[str]]] = ()

    def get_section(self, image_name: str) -> Sequence[str] | None:
        """Return the lines of the section for `image_name`, or None if there is none."""
        return dict(self.sections).get(_join_lines(image_name))

    def add_group(self, name: str) -> tuple['TranslationFile', int]:
        """Return the file with a label group called `name`, and its 1-based number. A full file gives its last."""
        lines = [line.strip() for line in self.header]
        if lines.count('-') < 2:
            return replace(self, header=[*HEADER_LINES[:-1], *self.header]).add_group(name)
        start = lines.index('-') + 1
        stop = lines.index('-', start)
        if name in (groups := [line for line in lines[start:stop] if line]):
            return self, groups.index(name) + 1
        if len(groups) >= MAX_GROUPS:
            return self, MAX_GROUPS
        return replace(self, header=[*self.header[:stop], name, *self.header[stop:]]), len(groups) + 1

    def merge_sections(self, lines_by_name: Mapping[str, Sequence[str]]) -> 'TranslationFile':
        """Return the file with the sections in `lines_by_name` replaced or added. A natural order is maintained."""
        new_sections = {_join_lines(name): lines for name, lines in lines_by_name.items()}
        names = [name for name, _ in self.sections]
        sections = [(name, new_sections.pop(name, lines)) for name, lines in self.sections[::-1]][::-1]
        sections += new_sections.items()
        if names == sorted(names, key=natural_sort_key):
            sections.sort(key=lambda section: natural_sort_key(section[0]))
        return replace(self, sections=sections)

    def to_bytes(self) -> bytes:
        """Return the file as LabelPlus saves it: UTF-8 with a byte order mark, and CRLF."""
        lines = [line for name, labels in self.sections for line in (f'>>>>>>>>[{name}]<<<<<<<<', *labels)]
        return '\r\n'.join([*self.header, *lines]).encode('utf-8-sig', errors='backslashreplace')


def read_translation_file(path: Path) -> TranslationFile:
    """Return the file at `path`, or an empty one if it does not exist. Raise `InputError` if it has another format."""
    if not path.exists() or not (text := read_text(path, MAX_FILE_BYTES)).strip():
        return TranslationFile()
    header: list[str] = []
    sections: list[tuple[str, list[str]]] = []
    lines = header
    for line in re.split(r'\r\n|[\r\n]', text):
        if heading := _HEADING_PATTERN.fullmatch(line):
            sections.append((heading[1], lines := []))
        else:
            lines.append(line)
    if not sections and '-' not in header:
        raise InputError(
            f'{path} is not a LabelPlus file, so it is kept; rename it, or choose another output directory'
        )
    return TranslationFile(header, sections)


def to_label_lines(corrected_page: CorrectedPage, glossary: Glossary, unchecked_group: int) -> list[str]:
    """Return the section for `corrected_page`, with checked words in group 1 and the others in `unchecked_group`.

    A label is the user's English, or else the first sound in `glossary`, or else the Japanese.
    """
    page, lines = corrected_page.page, []
    for number, (chain, word) in enumerate(zip(corrected_page.words, corrected_page.reviewed_words, strict=True), 1):
        polygon = page.polygons[chain[0]]
        x, y = ((polygon.min(0) + polygon.max(0)) / 2 / np.array(page.size)).clip(0, 1)
        label = _join_lines(glossary.extract_sound(get_english(word, glossary), word.text) or word.text)
        group = 1 if word.review and word.review.checked else unchecked_group
        # LabelPlus would parse a line with either prefix as a heading.
        label = f"'{label}" if label.startswith(('------', '>>>>>>')) else label
        lines += [f'----------------[{number}]----------------[{x:.3f},{y:.3f},{group}]', label, '']
    return [*lines, '']


def _join_lines(text: str) -> str:
    return ' '.join(text.splitlines()).strip()
