import random

import pytest

from nask_core.errors import InputError
from nask_core.results.reviews.matching import WordKey, match_words
from nask_core.results.reviews.reviewed_page import split_text
from nask_core.results.table.cells import is_saved_form, parse_integer
from nask_core.results.table.columns import label_rows
from nask_core.results.table.parsing import parse_table


@pytest.mark.parametrize(
    ('cell', 'listed_cell', 'is_unedited'),
    [
        ('1月2日', '1/2', True),
        ('1.00E+03', '1e3', True),
        ('200', '100', False),
        ('VRAI', 'true', True),
        ('ドキ?', 'ドキ♡', True),
        ('ザ\uff5e', 'ザ\u301c', True),
        ('ドク?', 'ドキ♡', False),
        ('what?', 'what!', False),
        ('march 2 times', 'march 3 times', False),
    ],
)
def test_is_saved_form_tells_conversions_from_edits(cell, listed_cell, is_unedited):
    assert is_saved_form(cell, listed_cell, 'cp932') == is_unedited


def test_parse_integer_accepts_digit_groups():
    assert {*map(parse_integer, ['1024', '1,024', '1.024', '1 024', '1024.0', '1.024,00'])} == {1024}


def test_label_rows_finds_header_below_title_and_separator_line():
    content = 'sep=;\r\nChapter 1;;;\r\n\r\n1.png;5;6;ドン\r\nPage;X;Y;Text\r\n'.encode()
    assert list(label_rows(parse_table(content).rows, {}).values())[1:] == [
        {'page': '1.png', 'x': '5', 'y': '6', 'text': 'ドン'}
    ]


def test_mutated_table_is_parsed_or_rejected():
    original = '\ufeffpage,text,x,y,id\r\n"1.png","ドン",1,2,"fx0123456789"\r\n'.encode() * 2
    for _ in range(300):
        content = bytearray(original[random.choice([0, 3]) : random.randint(3, len(original))])
        for index in random.choices(range(len(content)), k=3) if content else ():
            content[index] = random.choice(b'\x00\xff\x83",;\t\n')
        try:
            rows = label_rows(parse_table(bytes(content)).rows, {})
        except InputError:
            continue
        assert all(isinstance(cell, str) for cells in rows.values() for cell in cells.values())


def test_split_text_gives_each_fragment_a_part():
    assert split_text('ガドーン', ['ド', 'ーソ']) == ['ガド', 'ーン']
    assert split_text('ド', ['ド', 'ン']) == []
    for _ in range(300):
        fragments = [''.join(random.choices('abc', k=random.randint(0, 3))) for _ in range(random.randint(1, 3))]
        parts = split_text(text := ''.join(random.choices('abc', k=random.randint(3, 6))), fragments)
        assert (''.join(parts), len(parts), all(parts)) == (text, len(fragments), True)


def test_match_words_follows_moved_word_but_not_its_twin():
    def make_key(left, width=20):
        return WordKey(((left, 0, left + width, 20),), 'ドン')

    assert match_words([make_key(0)], [make_key(200)]) == {0: 0}
    assert match_words([make_key(0)], [make_key(200, 30)]) == {}
    assert match_words([make_key(0), make_key(5)], [make_key(5)]) == {1: 0}
