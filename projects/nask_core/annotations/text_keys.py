"""Selection of the key that holds the transcription, in formats whose keys users or tools define."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from typing import Any, NamedTuple

from nask_core.annotations.schema import IGNORE_KEYS, IGNORE_TEXT, TEXT_KEYS, get_text

TEXT_KEY_PATTERN = re.compile(r'te?xt|transcri|ocr|word|caption|content|string', re.IGNORECASE)
# The last word of a key that describes a region, but is not its text.
METADATA_WORD_PATTERN = re.compile(
    'id|uuid|colou?r|creator|author|annotator|user|at|time|date|url|path|file|type|class|category|source|status|'
    'language|lang|script|font|legibility|direction|orientation|occluded|rotation|score|iscrowd|'
    + '|'.join(IGNORE_KEYS)
)


class TextKey(NamedTuple):
    """The nonstandard key that holds a file's transcriptions, if any, and a warning unless that is certain."""

    name: str | None = None
    warning: str | None = None

    def add_text(self, fields: Mapping[str, Any]) -> Mapping[str, Any]:
        """Return a region's `fields` with the value of this key under a standard key, unless they have a text."""
        if self.name is None or get_text(fields) is not None:
            return fields
        return {**fields, TEXT_KEYS[0]: dict(_flatten_fields(fields)).get(self.name)}


def _flatten_fields(fields: Mapping[str, Any]) -> Iterable[tuple[str, Any]]:
    """Yield the items of `fields`, and those of a nested object as `outer.inner`. A list of strings is joined."""
    for key, value in fields.items():
        items = (
            [(f'{key}.{name}', entry) for name, entry in value.items()] if isinstance(value, dict) else [(key, value)]
        )
        for name, entry in items:
            is_string_list = isinstance(entry, list) and entry and all(isinstance(line, str) for line in entry)
            yield name, ' '.join(entry) if is_string_list else entry


def _is_metadata_key(key: str) -> bool:
    words = re.findall(r'[A-Z]?[a-z]+|[A-Z]+', key)
    return bool(words) and METADATA_WORD_PATTERN.fullmatch(words[-1].lower()) is not None


def find_text_key(regions: Iterable[Mapping[str, Any]], excluded_keys: Collection[str] = ()) -> TextKey:
    """Return the key that holds the text of those `regions` of a file that have none under a standard key.

    `excluded_keys` are never candidates. Of several equally likely keys none is chosen, and the warning names them.
    """
    values_by_key: dict[str, list[str]] = defaultdict(list)
    for fields in regions:
        if get_text(fields) is None:
            for key, value in _flatten_fields({key: fields[key] for key in fields if key not in excluded_keys}):
                if isinstance(value, str) and value.strip():
                    values_by_key[key].append(value)
    keys = [key for key in values_by_key if not _is_metadata_key(key) or IGNORE_TEXT in values_by_key[key]]
    named_keys = [key for key in keys if TEXT_KEY_PATTERN.search(key)]
    if len(named_keys) == 1:
        return TextKey(named_keys[0])
    # A class or a flag takes few distinct values, and a text many.
    likely_keys = (
        [key for key in keys if IGNORE_TEXT in values_by_key[key]]
        or named_keys
        or [key for key in keys if 2 * len(set(values_by_key[key])) > len(values_by_key[key])]
    )
    if len(likely_keys) == 1:
        return TextKey(likely_keys[0], f'the texts were read from the key {likely_keys[0]!r:.40}')
    names = ', '.join(f'{key!r:.40}' for key in (likely_keys or keys)[:5])
    return TextKey(None, f"no text was read from {names}; rename a key that holds it to 'text'" if names else None)
