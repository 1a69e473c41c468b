import random

import pytest

from nask_core import InputError
from nask_core.comics.charset import Charset
from nask_core.glossary.lookup import BUILTIN_GLOSSARY_PATH, Glossary, read_glossary
from nask_core.glossary.normalization import list_normalized_forms
from nask_core.glossary.romaji import to_romaji
from nask_core.io.text_parsing import escape_formula, unescape_formula


@pytest.mark.parametrize(
    ('text', 'romaji'),
    [
        ('ドン', 'don'),
        ('ドッカーン', 'dokkaan'),
        ('バッ!!', 'ba!!'),
        ('キャーッ', 'kyaa'),
        ('ｶﾞﾀｯ', 'gata'),
        ('あ゛っ', 'a'),
        ('ウ゛ィ~ン', 'viin'),
        ('ティン', 'tin'),
        ('ドキ・・・', 'doki...'),
        ('BAM', 'BAM'),
    ],
)
def test_to_romaji_romanizes_sound_effects(text, romaji):
    assert to_romaji(text) == romaji


def test_to_romaji_leaves_no_kana():
    kana = [character for character in Charset().characters if 'ぁ' <= character <= 'ー']
    for _ in range(2000):
        text = ''.join(random.choices(kana, k=random.randint(1, 5)))
        assert to_romaji(text).isascii() and 'x' not in to_romaji(text), text


def test_glossary_maps_spelling_variants_to_one_entry():
    translate = Glossary().translate_text
    assert {translate(text) for text in ('ドン', 'どおおん', 'ドーーンッ!!', 'ﾄﾞﾝ', 'ドドン')} == {translate('どん')}
    assert [translate(text).split()[0] for text in ('ゴッ', 'ゴゴゴゴゴ', 'ゴォォォ')] == ['whud', 'rumble', 'roar']
    assert translate('!?') == translate('') == translate('ヌヘポゾ') == ''


def test_builtin_entries_do_not_shadow_each_other():
    entries = read_glossary(BUILTIN_GLOSSARY_PATH)
    assert len({list_normalized_forms(text)[0] for text in entries}) == len(entries) > 500
    assert all(Glossary().translate_text(text) == english for text, english in entries.items())


def test_builtin_glossary_covers_most_of_coo(coo_pages):
    texts = [page.join_texts(word) for page in coo_pages['val'] for word in page.get_word_chains(page.links)]
    translate = Glossary().translate_text
    assert sum(bool(translate(text)) for text in texts) > 0.85 * len(texts)


def test_user_entries_extend_and_override_builtin():
    translate = Glossary({'ドン': 'KRAK', 'ゴゴゴ': 'menacing', 'ヌヘポ': 'blorp', '!?': 'what'}).translate_text
    assert [translate(text) for text in ('ドーン', 'ごごごご', 'ぬへぽっ', '！？')] == [
        'KRAK',
        'menacing',
        'blorp',
        'what',
    ]
    assert translate('ゴッ') == Glossary().translate_text('ゴッ')


@pytest.mark.parametrize(
    ('content', 'encoding'),
    [
        ('text,english\nドン,"boom, loud"\n', 'utf-8'),
        ('\r\nEnglish;Text\r\n\r\n boom, loud ;ドン\r\n;\r\n', 'utf-8-sig'),
        ('ドン\tboom, loud\nザワ\t\n', 'utf-16'),
        ('page,number,text,romaji,english\n1.png,1,ドン,don,"boom, loud"', 'utf-8-sig'),
    ],
)
def test_read_glossary_accepts_spreadsheet_variants(content, encoding, tmp_path):
    (tmp_path / 'user.csv').write_bytes(content.encode(encoding))
    assert read_glossary(tmp_path / 'user.csv') == {'ドン': 'boom, loud'}


@pytest.mark.parametrize(
    ('content', 'message'),
    [
        ('ドン,boom'.encode('shift_jis'), 'save it as UTF-8'),
        (b'', 'text and english'),
        ('{"ドン": "boom", "a": "b"}'.encode(), 'invalid CSV|text and english'),
        (b'word,english\na,b', 'text and english'),
        (b'a,"b\nc,d', 'invalid CSV'),
    ],
)
def test_read_glossary_rejects_invalid_file(content, message, tmp_path):
    (tmp_path / 'user.csv').write_bytes(content)
    with pytest.raises(InputError, match=f'user.csv: .*({message})'):
        read_glossary(tmp_path / 'user.csv')


def test_escape_formula_neutralizes_cells_and_round_trips():
    for _ in range(2000):
        cell = ''.join(random.choices("=+-@\t\r' a\uff1d", k=random.randint(0, 4)))
        assert not escape_formula(cell).lstrip(' ').startswith((*'=+-@\uff1d',)) and escape_formula(cell)[:1] not in (
            '\t',
            '\r',
        )
        assert unescape_formula(escape_formula(cell)) == cell


def test_read_glossary_lists_senses_and_reports_conflicting_rows(tmp_path):
    rows = 'ガッ,pow,a punch', 'ガッ,chomp,a bite', 'ドン,boom', 'ドン,boom', '', 'ﾄﾞﾝ,thud'
    (path := tmp_path / 'user.csv').write_text('\n'.join(rows), 'utf-8')
    messages = []
    assert read_glossary(path, messages.append) == {'ガッ': 'pow (a punch) | chomp (a bite)', 'ドン': 'boom | thud'}
    assert len(messages) == 1 and 'ドン: "boom" in row 3, "thud" in row 6' in messages[0]
