import io
import zipfile

import pytest
from PIL import Image

from nask_core.errors import InputError
from nask_core.io import documents, epub
from nask_core.io.inputs import list_sources
from nask_core.io.sources import natural_sort_key

WIDTHS = {'q7.png': 3, 'c2.png': 4, '頁 1.png': 5}  # in spine order; a width identifies its image
IMAGE_URLS = '../image/q7.png', '/item/image/C2.png#page', '../image/%E9%A0%81%201.png'
XHTML = (
    '<?xml version="1.0"?><!DOCTYPE html><html xmlns="http://www.w3.org/1999/xhtml"><head><title>Page</title>'
    '<script src="a.js"/></head><body>&nbsp;{}</body></html>'
)
SVG = '<svg xmlns="http://www.w3.org/2000/svg"><desc>Page</desc><image xlink:href="{}"/></svg>'
IMG_PAGES = [XHTML.format(f'<img src="{url}" alt="Page"/>') for url in IMAGE_URLS]


def build_files(pages=IMG_PAGES, media_type='application/xhtml+xml'):
    files = {'mimetype': 'application/epub+zip'}
    files['META-INF/container.xml'] = (
        '<container xmlns="urn:oasis:names:tc:opendocument:xmlns:container">'
        '<rootfiles><rootfile full-path="item/book.opf"/><rootfile full-path="other.opf"/></rootfiles></container>'
    )
    items, references = [], ''
    for name, width in WIDTHS.items():
        Image.new('L', (width, 2)).save(file := io.BytesIO(), 'PNG')
        files[f'item/image/{name}'] = file.getvalue()
        items.append(f'<item id="i{width}" href="image/{name}" media-type="image/png"/>')
    for index, page in enumerate(pages):
        files[f'item/text/{9 - index}.xml'] = page
        items.append(f'<item id="p{index}" href="text/{9 - index}.xml" media-type="{media_type}"/>')
        references += f'<itemref idref="p{index}"/>'
    files['item/book.opf'] = (
        f'<package xmlns="http://www.idpf.org/2007/opf"><manifest>{"".join(reversed(items))}</manifest>'
        f'<spine page-progression-direction="rtl">{references}</spine></package>'
    )
    return files


def encode_zip(files):
    file = io.BytesIO()
    with zipfile.ZipFile(file, 'w') as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return file.getvalue()


def read_book(item):
    """Return the width or the error message of each page of `item`, which is a dict of files or any input."""
    results = []
    for source in list_sources(encode_zip(item) if isinstance(item, dict) else item, 0):
        try:
            results.append(source.read().shape[1])
        except InputError as error:
            results.append(str(error))
    return results


@pytest.mark.parametrize(
    ('template', 'media_type'),
    [
        (SVG, 'image/svg+xml'),
        *(
            (XHTML.format(body), 'application/xhtml+xml')
            for body in (
                '<img src="{}"/>',
                "<P><IMG SRC='{}'><br>",
                SVG,
                '<s:svg><s:image href="{}"/></s:svg>',
                '<object data="{}"></object>',
                '<div style="background-image: url(\'{}\')"/>',
                '<div style="display: none"><div>Zoom</div><img src="../image/q7.png"/></div><img src="{}"/>',
            )
        ),
    ],
)
@pytest.mark.parametrize('encoding', ['utf-8-sig', 'utf-16'])
def test_epub_pages_follow_spine(template, media_type, encoding):
    assert read_book(build_files([template.format(url).encode(encoding) for url in IMAGE_URLS], media_type)) == [
        3,
        4,
        5,
    ]


def test_epub_page_names_sort_in_spine_order(tmp_path):
    (tmp_path / 'a.EPUB').write_bytes(encode_zip(build_files()))
    zipfile.ZipFile(tmp_path / 'a.EPUB').extractall(tmp_path / '.unpacked' / 'a.EPUB')
    for path in (tmp_path, tmp_path / 'a.EPUB', tmp_path / '.unpacked' / 'a.EPUB'):
        names = sorted((source.name for source in list_sources(path, 0)), key=natural_sort_key)
        assert [*map(str, names)] == ['a.EPUB/001_q7.png', 'a.EPUB/002_c2.png', 'a.EPUB/003_頁 1.png']


def test_epub_spine_may_hold_images_fallbacks_and_nested_svg():
    files = build_files([XHTML.format('<img src="a.svg"/>')])
    files['item/text/a.svg'] = SVG.format(IMAGE_URLS[2])
    files['item/book.opf'] = (
        files['item/book.opf']
        .replace('<manifest>', '<manifest><item id="x" href="a.psd" media-type="image/x-psd" fallback="i3"/>')
        .replace('<itemref', '<itemref idref="i4" linear="no"/><itemref idref="x"/><itemref')
    )
    assert read_book(files) == [4, 3, 5]


def test_epub_keeps_repeated_page_and_skips_blank_page():
    assert read_book(build_files([*IMG_PAGES, XHTML.format(''), IMG_PAGES[0]])) == [3, 4, 5, 3]


@pytest.mark.parametrize(
    ('body', 'message'),
    [
        ('<p>Afterword</p>', '1 of its pages show more'),
        ('<div class="styled-background"/>', '1 of its pages show more'),
        ('<img src="data:image/png;base64,AAAA"/>', '1 of its pages show more'),
        ('<img src="missing.png"/>', 'page 3: item/text/missing.png is not a file in the book'),
        ('<img src="../../../../outside.png"/>', 'page 3: outside.png is not a file in the book'),
    ],
)
def test_epub_reports_unread_page_and_reads_others(body, message):
    *widths, line = read_book(build_files([*IMG_PAGES[:2], XHTML.format(body)]))
    assert widths == [3, 4] and message in line


@pytest.mark.parametrize(
    ('path', 'expected'), [('item/font.otf', [3, 4, 5]), ('item/image/c2.png', ['input 0: is protected by DRM'])]
)
def test_epub_is_rejected_only_if_pages_are_encrypted(path, expected):
    encryption = (
        f'<encryption xmlns:e="http://www.w3.org/2001/04/xmlenc#"><e:CipherReference URI="{path}"/></encryption>'
    )
    assert read_book({**build_files(), 'META-INF/encryption.xml': encryption}) == expected


@pytest.mark.parametrize(
    'package',
    ['<package', '<!DOCTYPE a [<!ENTITY b "c">]><a>&b;</a>', '<package><spine><itemref idref="a"/></spine></package>'],
)
def test_corrupt_epub_reports_one_error(package):
    (line,) = read_book({**build_files(), 'item/book.opf': package})
    assert 'is a corrupt EPUB' in line


@pytest.mark.parametrize(
    ('module', 'limit_name', 'limit', 'message'),
    [(documents, 'MAX_PAGES', 2, 'more than 2 pages'), (epub, 'MAX_MARKUP_BYTES', 1000, 'MiB of markup')],
)
def test_epub_over_limit_is_rejected(module, limit_name, limit, message, monkeypatch):
    monkeypatch.setattr(module, limit_name, limit)
    (line,) = read_book(build_files())
    assert message in line
