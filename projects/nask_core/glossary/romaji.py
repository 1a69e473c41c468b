"""Hepburn romaji, extending jaconv's with the spellings that sound effects use."""

import re

import jaconv

from nask_core.glossary.normalization import to_hiragana

# A small っ doubles the next consonant. Without one, it is a glottal stop, which romaji omits.
_LONE_STOP = re.compile('っ(?![か-ぢつ-どは-ぽま-もやゆよら-わゔ])')
_FOREIGN_SYLLABLES = {'てぃ': 'ti', 'でぃ': 'di', 'とぅ': 'tu', 'どぅ': 'du', 'うぃ': 'wi', 'うぇ': 'we', 'うぉ': 'wo'}
_FOREIGN_SYLLABLE = re.compile(f'(っ?)({"|".join(_FOREIGN_SYLLABLES)})')
_LONG_MARKS = re.compile('([aiueon])(-+)')


def _romanize_foreign_syllable(match: re.Match) -> str:
    romaji = _FOREIGN_SYLLABLES[match[2]]
    return romaji[0] * len(match[1]) + romaji


def to_romaji(text: str) -> str:
    """Return `text` with its kana romanized, and each long vowel mark written as a repeated letter."""
    kana = _FOREIGN_SYLLABLE.sub(_romanize_foreign_syllable, _LONE_STOP.sub('', to_hiragana(text).replace('ゖ', 'け')))
    romaji = jaconv.kana2alphabet(kana).replace('xtsu', '').replace('・', '.')
    return _LONG_MARKS.sub(lambda match: match[1] * (1 + len(match[2])), romaji)
