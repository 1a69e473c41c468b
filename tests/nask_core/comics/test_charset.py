"""Tests of `Charset`."""

import hashlib

import pytest

from nask_core.comics.charset import UNKNOWN_TOKEN_ID, Charset


def test_default_charset_matches_order_of_authors_checkpoints():
    characters = ''.join(Charset().characters)
    assert len(characters) == 182
    assert hashlib.sha256(characters.encode()).hexdigest().startswith('2a071d6ae309a0a1')


@pytest.mark.parametrize(
    ('text', 'expected'),
    [('ｶﾞｯ！？', 'ガッ!?'), ('カ\u3099 ン\n', 'ガン'), ('あ゛漢', 'あ゛漢'), ('ザ〜～…', 'ザ~~...'), (' ', '')],
)
def test_normalize_text_maps_variants_to_charset_forms(text, expected):
    assert Charset().normalize_text(text) == expected


def test_charset_reads_dictionary_with_bom_and_crlf(tmp_path):
    (tmp_path / 'dictionary.txt').write_bytes('A\r\n\r\nB \r\nE\u0301\r\n'.encode('utf-8-sig'))
    charset = Charset(tmp_path / 'dictionary.txt')
    assert charset.encode(charset.normalize_text('aBéz')) == [1, 2, 3, UNKNOWN_TOKEN_ID]


def test_charset_rejects_multiple_characters_on_one_line(tmp_path):
    (tmp_path / 'dictionary.txt').write_text('ABC')
    with pytest.raises(ValueError, match='one character on each line'):
        Charset(tmp_path / 'dictionary.txt')
