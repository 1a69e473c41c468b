import gc
import zlib

import pypdfium2.raw as pdfium
import pytest

from nask_core.errors import InputError
from nask_core.io import documents
from nask_core.io.inputs import list_sources

SCAN = 'q 72 0 0 72 0 0 cm /Image Do Q '
TEXT = 'BT /Font 9 Tf 5 30 Td (Total) Tj ET '


def build_pdf(content, image_size=(44, 44), form_content='', form_matrix='1 0 0 1 0 0', side=72, page_entries=''):
    """Return a square page of `side` points, whose `content` may use /Image, /Font, /Form and /Outer."""

    def build_stream(entries, data):
        return f'<<{entries}/Length {len(data)}>>stream\n'.encode() + data + b'\nendstream'

    resources = '/Resources<</Font<</Font 5 0 R>>/XObject<</Image 6 0 R/Form 7 0 R/Outer 8 0 R>>>>'
    form_entries = f'/Subtype/Form/BBox[0 0 9999 9999]{resources}'
    image_entries = '/Subtype/Image/Width {}/Height {}/ColorSpace/DeviceGray/BitsPerComponent 8/Filter/FlateDecode'
    objects = [
        b'<</Type/Catalog/Pages 2 0 R>>',
        b'<</Type/Pages/Kids[3 0 R]/Count 1>>',
        f'<</Type/Page/Parent 2 0 R/MediaBox[0 0 {side} {side}]/Contents 4 0 R{resources}{page_entries}>>'.encode(),
        build_stream('', content.encode()),
        b'<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>',
        build_stream(image_entries.format(*image_size), zlib.compress(b'\xc8' * 600**2)),
        build_stream(f'{form_entries}/Matrix[{form_matrix}]', form_content.encode()),
        build_stream(form_entries, b'.5 0 0 .5 0 0 cm /Form Do'),
    ]
    body = b''.join(b'%d 0 obj\n%s\nendobj\n' % item for item in enumerate(objects, 1))
    return b'%PDF-1.7\n' + body + b'trailer<</Root 1 0 R>>\n%%EOF'


STRIPS = ''.join(f'q 72 0 0 2 0 {y} cm /Image Do Q ' for y in range(0, 72, 2))
NOTE = '/Annots[<</Subtype/FreeText/Rect[0 0 50 20]/Contents(Total)>>]'
# The page is one inch wide, so its width in pixels is its resolution.
PAGES = {
    'text': (200, build_pdf(TEXT)),
    'scan': (96, build_pdf(SCAN, (96, 96))),
    'rotated scan': (96, build_pdf('0 72 -72 0 72 0 cm /Image Do', (96, 96))),
    'searchable scan': (96, build_pdf(f'{SCAN} 3 Tr {TEXT}', (96, 96))),
    'scan on a white rectangle': (96, build_pdf(f'1 g 0 0 72 72 re f {SCAN}', (96, 96))),
    'scan in strips': (360, build_pdf(STRIPS, (360, 10))),
    'scan with wide margins': (600, build_pdf('36 0 0 36 9 9 cm /Image Do', (300, 300))),
    'scan in layers': (200, build_pdf(SCAN * 2, (96, 96))),
    'fax': (204, build_pdf(SCAN, (204, 98))),
    'scan in a form': (600, build_pdf('/Form Do', (600, 600), SCAN)),
    'scan in scaled forms': (600, build_pdf('.5 0 0 .5 0 0 cm /Outer Do', (600, 600), SCAN, '4 0 0 4 0 0')),
    'text over a backdrop': (200, build_pdf(SCAN + TEXT)),
    'text in a form over a backdrop': (200, build_pdf(f'{SCAN} /Form Do', form_content=TEXT)),
    'outlines over a backdrop': (200, build_pdf(f'{SCAN} 9 9 m 9 20 20 20 20 9 c 20 0 9 0 9 9 c f')),
    'annotation over a backdrop': (200, build_pdf(SCAN, page_entries=NOTE)),
    'text over a fine scan': (600, build_pdf(SCAN + TEXT, (600, 600))),
    'small text': (384, build_pdf(TEXT.replace(' 9 ', ' 3 '))),
    'text scaled down by a form': (256, build_pdf('/Outer Do', form_content=TEXT)),
    'logo': (200, build_pdf(f'{TEXT} 9 0 0 9 0 0 cm /Image Do', (600, 600))),
}


@pytest.mark.parametrize('name', PAGES)
def test_pdf_resolution_suits_text_and_images(name):
    expected_dpi, content = PAGES[name]
    (source,) = list_sources(content, 0)
    image = source.read()
    assert image.shape == (expected_dpi, expected_dpi, 3)
    assert image.min() < 255


def test_page_number_does_not_enlarge_scan_stored_at_one_point_per_pixel():
    content = build_pdf(f'q 3000 0 0 3000 0 0 cm /Image Do Q {TEXT.replace(" 9 ", " 40 ")}', (3000, 3000), side=3000)
    assert list_sources(content, 0)[0].read().shape == (3000, 3000, 3)


def test_oversized_image_in_form_is_rejected():
    with pytest.raises(InputError, match='more than 170 megapixels'):
        list_sources(build_pdf('/Outer Do', (20_000, 20_000), SCAN), 0)[0].read()


def test_every_pdfium_call_holds_lock(monkeypatch, tmp_path):
    calls = []

    def wrap_function(name, function):
        def record_call(*arguments):
            calls.append((name, documents._PDFIUM_LOCK._is_owned()))
            return function(*arguments)

        return record_call

    for name, function in list(vars(pdfium).items()):
        if name.startswith(('FPDF', 'FORM')) and hasattr(function, 'argtypes'):
            monkeypatch.setattr(pdfium, name, wrap_function(name, function))
    for index, content in enumerate([*[build_pdf(SCAN + TEXT)] * 6, build_pdf(SCAN, (20_000, 20_000))]):
        (tmp_path / f'{index}.pdf').write_bytes(content)
    sources = list_sources(tmp_path, 0)
    with pytest.raises(InputError):
        sources.pop().read()
    assert len([source.read() for source in sources]) == 6
    del sources
    gc.collect()
    names = [name for name, _ in calls]
    assert names.count('FPDF_CloseDocument') == names.count('FPDF_LoadCustomDocument') > 0
    assert [name for name, is_locked in calls if not is_locked] == []
