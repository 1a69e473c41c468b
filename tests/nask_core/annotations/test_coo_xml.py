import numpy as np
import pytest

from nask_core.annotations.formats.coo_xml import AnnotationError, read_book, read_split

BOOK = """<?xml version="1.0" encoding="utf-8"?>
<book title="Synthetic">
  <pages>
    <page index="0" width="0" height="0"/>
    <page index="1" width="1654" height="1170">
      <onomatopoeia id="1000000a" x0="1" y0="2" x1="30" y1="2" x2="30" y2="40">ド</onomatopoeia>
      <onomatopoeia id="10000e10" x0="5" y0="6" x1="70" y1="6" x2="70" y2="80">あ゛ン</onomatopoeia>
      <onomatopoeia_link2 id="12000001" link1="1000000a" link0="10000e10"/>
    </page>
  </pages>
</book>
"""


@pytest.fixture
def load_book(tmp_path):
    def write_and_read(text, encoding='utf-8'):
        (tmp_path / 'Synthetic.xml').write_bytes(text.encode(encoding))
        return read_book(tmp_path / 'Synthetic.xml')

    return write_and_read


@pytest.mark.parametrize(('newline', 'encoding'), [('\n', 'utf-8'), ('\r\n\r\n', 'utf-8-sig')])
def test_read_book_parses_pages_regions_and_links(load_book, newline, encoding):
    book = load_book(BOOK.replace('\n', newline), encoding)
    empty_page, page = book.pages
    assert (book.title, empty_page.regions, page.index, page.width, page.height) == ('Synthetic', (), 1, 1654, 1170)
    assert [(region.id, region.text) for region in page.regions] == [('1000000a', 'ド'), ('10000e10', 'あ゛ン')]
    assert page.regions[0].polygon.tolist() == [[1, 2], [30, 2], [30, 40]]
    assert page.links[0].parts == (1, 0)


def test_read_book_orders_points_by_attribute_number(load_book):
    rng = np.random.default_rng(0)
    for count in rng.integers(3, 70, 20):
        polygon = rng.integers(0, 1000, (count, 2))
        polygon = polygon[np.arctan2(*(polygon - 500).T).argsort()]  # within the limit on self-crossings
        attributes = [
            f'{axis}{index}="{value}"'
            for index, point in enumerate(polygon)
            for axis, value in zip('xy', point, strict=True)
        ]
        text = BOOK.replace('x0="1" y0="2" x1="30" y1="2" x2="30" y2="40"', ' '.join(rng.permutation(attributes)))
        assert np.array_equal(load_book(text).pages[1].regions[0].polygon, polygon)


@pytest.mark.parametrize(
    ('old', 'new', 'message'),
    [
        ('</book>', '', 'invalid XML'),
        ('<book ', '<!DOCTYPE book [<!ENTITY a "b">]><book ', 'invalid XML'),
        ('width="1654"', 'width="wide"', 'page 1: index, width and height'),
        (' y2="40"', '', 'page 1, id 1000000a: needs'),
        ('x1="30"', 'x1="nan"', 'page 1, id 1000000a: needs'),
        ('link1="1000000a"', 'link1="99"', "page 1, id 12000001: the link needs '99'"),
        ('link1="1000000a"', '', 'id 12000001: a link must join two or more'),
        (' id="10000e10"', ' id="1000000a"', 'id 1000000a: two regions'),
    ],
)
def test_read_book_error_names_file_page_and_id(load_book, old, new, message):
    with pytest.raises(AnnotationError, match=rf'Synthetic\.xml.*{message}'):
        load_book(BOOK.replace(old, new))


def test_read_split_accepts_bom_and_crlf(tmp_path):
    (tmp_path / 'books.txt').write_bytes("That'sIt\r\n\r\nB_vol1 \r\n".encode('utf-8-sig'))
    assert read_split(tmp_path / 'books.txt') == ["That'sIt", 'B_vol1']
