import numpy as np
import pytest

from nask_core.scene_text.layout import group_lines
from nask_core.scene_text.words import Word


def make_word(left, top, length=60, height=20):
    return np.array([np.linspace((left, y), (left + length, y), 16) for y in (top, top + height)])


def make_arc_word(start, stop, radius, height=20):
    """Return a ribbon from `start` to `stop` degrees, clockwise from the top.

    A counterclockwise word has its top toward the circle's center.
    """
    normals = np.exp(1j * np.radians(np.linspace(start, stop, 16) - 90))
    chains = normals * (radius + np.sign(stop - start) * height * np.array([[0.5], [-0.5]]))
    return np.stack([chains.real, chains.imag], -1)


def group_ribbons(ribbons, angle=0.0, text='word', is_document=True):
    words = [Word(text, 1, ribbon, ribbon.reshape(-1, 2), 1) for ribbon in ribbons]
    return group_lines(words, np.exp(1j * angle), is_document)


def make_paragraph(left, top, line_count, word_count):
    return [
        [make_word(left + 70 * column, top + 26 * row) for column in range(word_count)] for row in range(line_count)
    ]


def assert_lines_recovered(expected_lines, angle=0.0, **options):
    """Assert that `group_lines` recovers `expected_lines` from their words, shuffled and rotated by `angle`."""
    rotation = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    ribbons = [ribbon @ rotation for line in expected_lines for ribbon in line]
    order = np.random.permutation(len(ribbons))
    actual_lines = group_ribbons([ribbons[index] for index in order], angle, **options)
    assert [len(line) for line in actual_lines] == [len(line) for line in expected_lines]
    assert [order[index] for line in actual_lines for index in line] == list(range(len(ribbons)))


@pytest.mark.parametrize('quarter_turns', range(4))
def test_group_lines_orders_paragraph_at_any_angle(quarter_turns):
    for skew in np.random.uniform(-0.5, 0.5, 10):
        assert_lines_recovered(make_paragraph(0, 0, *np.random.randint(1, 8, 2)), quarter_turns * np.pi / 2 + skew)


def test_group_lines_orders_prose_columns_after_title():
    title = [make_word(200, -80, 120, 40), make_word(340, -80, 120, 40)]
    assert_lines_recovered([title, *make_paragraph(0, 0, 6, 4), *make_paragraph(340, 0, 6, 4)])


def test_group_lines_separates_prose_columns_at_narrow_gutter():
    assert_lines_recovered([line for left in (0, 218, 436) for line in make_paragraph(left, 0, 4, 3)])


@pytest.mark.parametrize(('text', 'word_count'), [('word', 1), ('Name', 2), ('12.50', 4)])
def test_group_lines_joins_table_cells_by_row(text, word_count):
    rows = zip(make_paragraph(0, 0, 6, 3), make_paragraph(400, 0, 6, word_count), strict=True)
    assert_lines_recovered([left + right for left, right in rows], text=text)


def test_group_lines_separates_distant_signs_in_photo():
    assert_lines_recovered([[make_word(0, 0)], [make_word(400, 0)]], is_document=False)


def test_group_lines_orders_hebrew_from_right_to_left():
    assert_lines_recovered([line[::-1] for line in make_paragraph(0, 0, 2, 3)], text='\u05e9\u05dc\u05d5\u05dd')


def test_group_lines_follows_arcs():
    top = [make_arc_word(-80, -30, 150), make_arc_word(-23, 25, 150), make_arc_word(32, 80, 150)]
    bottom = [make_arc_word(230, 185, 150), make_arc_word(178, 130, 150)]
    assert_lines_recovered([top, [make_word(-30, -10)], bottom])


def test_group_lines_opens_cycle_at_widest_gap():
    assert_lines_recovered([[make_arc_word(start, start + 54, 150) for start in np.arange(6) * 59.0]])


def test_group_lines_separates_words_of_different_heights():
    assert_lines_recovered([[make_word(0, 0, 200, 90)], [make_word(210, 35)]])


def test_group_lines_assigns_each_word_to_exactly_one_line():
    for word_count in (0, 1, 2, 30, 300):
        ribbons = [make_word(*np.random.uniform(0, 300, 2), *np.random.uniform(0, 50, 2)) for _ in range(word_count)]
        assert sorted(index for line in group_ribbons(ribbons) for index in line) == list(range(word_count))
