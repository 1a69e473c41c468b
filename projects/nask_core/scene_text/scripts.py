"""Properties of writing systems that affect spacing and reading order."""

import re
import unicodedata

# Han, kana, and their punctuation and full-width forms. Hangul is absent, because Korean is written with spaces.
_CJK_PATTERN = re.compile('[\u2e80-\u312f\u31c0-\u9fff\uf900-\ufaff\ufe10-\ufe4f\uff00-\uff9f\U00020000-\U0003ffff]')
KANA_PATTERN = re.compile('[\u3041-\u30fa]')
_LEFT_TO_RIGHT_RUN_PATTERN = re.compile(r'[\dA-Za-z]+(?:[-.,:/@][\dA-Za-z]+)*')
HOMOGLYPHS = {'\u4e00': '-', '\u4e8c': '=', '\u5341': '+', '\u3007': '0'}  # the Chinese numerals 1, 2, 10 and 0


def count_cjk_characters(text: str) -> int:
    """Return the number of Chinese and Japanese characters in `text`."""
    return len(_CJK_PATTERN.findall(text))


def is_mostly_cjk(text: str) -> bool:
    """Return whether more than half of `text` is Chinese or Japanese."""
    return 2 * count_cjk_characters(text) > len(text)


def is_right_to_left(text: str) -> bool:
    """Return whether most letters of `text` belong to a right-to-left script, such as Arabic or Hebrew."""
    classes = [unicodedata.bidirectional(character) for character in text]
    return classes.count('R') + classes.count('AL') > classes.count('L')


def to_logical_order(word: str) -> str:
    """Return `word`, whose characters were recognized from left to right, in the order in which it is typed."""
    if not is_right_to_left(word):
        return word
    return _LEFT_TO_RIGHT_RUN_PATTERN.sub(lambda match: match[0][::-1], word[::-1])
