"""The characters that a model can encode."""

import os
import unicodedata
from collections.abc import Sequence
from pathlib import Path

from nask_core.structures.recognition import normalize_width

COO_DICTIONARY = Path(__file__).parent / 'dicts' / 'coo.txt'
UNKNOWN_TOKEN_ID = 0


class Charset:
    """Map characters to token ids, which start at 1.

    Args:
        dict_file: A dictionary in MMOCR's format, with one character on each line. The default is COO's 182.
        characters: The characters themselves, instead of `dict_file`.
    """

    def __init__(self, dict_file: str | os.PathLike | None = None, characters: Sequence[str] = ()) -> None:
        path = Path(dict_file or COO_DICTIONARY)
        lines = characters or [line.strip() for line in path.read_text(encoding='utf-8-sig').splitlines()]
        self.characters = list(dict.fromkeys(unicodedata.normalize('NFC', line) for line in lines if line))
        if not self.characters or max(map(len, self.characters)) > 1:
            raise ValueError(f'dict_file {path} must have one character on each line')
        self.token_ids = {character: UNKNOWN_TOKEN_ID + 1 + index for index, character in enumerate(self.characters)}
        self._character_set = frozenset(self.characters)

    def __len__(self) -> int:
        return len(self.characters)

    def encode(self, text: str) -> list[int]:
        """Return a token id for each character of `text`, with `UNKNOWN_TOKEN_ID` for those outside the charset."""
        return [self.token_ids.get(character, UNKNOWN_TOKEN_ID) for character in text]

    def normalize_text(self, text: str) -> str:
        """Return `text` without white space, and with width and case variants mapped to the charset's forms."""
        if self._character_set.issuperset(text):
            return text
        # NFKC of the whole text would decompose the spacing voicing marks that COO's labels use.
        return unicodedata.normalize('NFC', ''.join(map(self._normalize_character, ''.join(text.split()))))

    def _normalize_character(self, character: str) -> str:
        if character in self._character_set:
            return character
        normalized = normalize_width(character)
        variants = (normalized, normalized.swapcase())
        return next((variant for variant in variants if self._character_set.issuperset(variant)), normalized)
