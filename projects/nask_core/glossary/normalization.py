"""Normalization of the spelling variants of a sound effect: ドーン, どおおん and ドーーンッ!! are the same word."""

import re
import unicodedata

import jaconv

MAX_TEXT_LENGTH = 64  # bounds the search for repeats
SYLLABLES_BY_VOWEL = {
    'あ': 'あかがさざただなはばぱまやゃらわゎ',
    'い': 'いきぎしじちぢにひびぴみり',
    'う': 'うくぐすずつづぬふぶぷむゆゅるゔ',
    'え': 'えけげせぜてでねへべぺめれ',
    'お': 'おこごそぞとどのほぼぽもよょろを',
}
_SMALL_TO_LARGE_VOWELS = str.maketrans('ぁぃぅぇぉ', 'あいうえお')
_LONG_VOWEL = re.compile('|'.join(f'(?<=[{row}])[{vowel}ー]+' for vowel, row in SYLLABLES_BY_VOWEL.items()))
_REPEAT = re.compile(r'(.+?)\1+')


def to_hiragana(text: str) -> str:
    """Return `text` in hiragana, with separate voicing marks composed and tildes replaced by the long vowel mark."""
    composed = unicodedata.normalize('NFKC', text.replace('゛', '\u3099').replace('゜', '\u309a'))
    return jaconv.kata2hira(re.sub('[~〜]', 'ー', re.sub('[\u3099\u309a]', '', composed)))


def list_normalized_forms(text: str) -> list[str]:
    """Return the forms of `text`, from the closest spelling to one without glottal stops, long vowels or repeats."""
    hiragana = to_hiragana(text[:MAX_TEXT_LENGTH])
    characters = ''.join(filter(str.isalnum, hiragana)).casefold().translate(_SMALL_TO_LARGE_VOWELS)
    closest = _REPEAT.sub(r'\1\1', re.sub(r'([っーん])\1+', r'\1', _LONG_VOWEL.sub('ー', characters)))
    unmarked = _REPEAT.sub(r'\1\1', re.sub('[っー]', '', closest))
    unrepeated = _REPEAT.sub(r'\1', closest)
    forms = closest, closest.rstrip('っ'), unrepeated, unrepeated.rstrip('っ'), unmarked, _REPEAT.sub(r'\1', unmarked)
    return [form for form in dict.fromkeys(forms) if form]
