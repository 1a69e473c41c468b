import io
import zipfile
from pathlib import Path

import numpy as np
import pillow_heif
import pytest
from PIL import Image

from nask_core.errors import InputError
from nask_core.io import documents
from nask_core.io.planning import plan_sources_lazily

GRAY_LEVELS = 40, 120, 200


@pytest.fixture(autouse=True)
def temporary_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path('in').mkdir()


def make_page(gray_level=GRAY_LEVELS[0]):
    return Image.new('RGB', (96, 64), (gray_level,) * 3)


def encode_pages(image_format='PNG', gray_levels=GRAY_LEVELS[:1], **options):
    file, (first, *others) = io.BytesIO(), map(make_page, gray_levels)
    first.save(file, image_format, **({'save_all': True, 'append_images': others} if others else {}), **options)
    return file.getvalue()


def encode_zip(**members):
    file = io.BytesIO()
    with zipfile.ZipFile(file, 'w') as archive:
        for name, content in members.items():
            archive.writestr(name.replace('_', '.'), content)
    return file.getvalue()


def read_inputs(inputs):
    """Return the gray level of each image in `inputs`, or its error message, by source name."""
    results = {}
    for source in plan_sources_lazily(inputs):
        try:
            image = source.read()
            assert image.shape == (64, 96, 3)
            results[str(source.name)] = min(GRAY_LEVELS, key=lambda gray_level: abs(gray_level - image.mean()))
        except InputError as error:
            results[str(source.name)] = str(error)
    return results


def test_directory_listing_includes_documents_archives_and_heic():
    Path('in/a.PDF').write_bytes(encode_pages('PDF', GRAY_LEVELS[:2], resolution=150))
    Path('in/b.tif').write_bytes(encode_pages('TIFF', GRAY_LEVELS))
    Path('in/c.cbz').write_bytes(
        encode_zip(p1_png=encode_pages(), p2_tiff=encode_pages('TIFF', GRAY_LEVELS[1:]), info_xml=b'<a/>')
    )
    pillow_heif.from_pillow(make_page(200)).save('in/d.HEIC')
    Path('in/e.tiff').write_bytes(encode_pages('TIFF'))
    Path('in/f.cbr').write_bytes(encode_zip(p1_png=encode_pages()))  # many .cbr files are zip archives
    Path('in/no suffix').write_bytes(encode_pages('JPEG'))
    Path('in/notes.txt').write_text('not an image')
    assert read_inputs('in') == {
        **{'a.PDF/001': 40, 'a.PDF/002': 120, 'b.tif/001': 40, 'b.tif/002': 120, 'b.tif/003': 200},
        **{'c.cbz/p1.png': 40, 'c.cbz/p2.tiff/001': 120, 'c.cbz/p2.tiff/002': 200},
        **{'d.HEIC': 200, 'e.tiff': 40, 'f.cbr/p1.png': 40, 'no suffix': 40},
    }


@pytest.mark.parametrize('is_explicit', [True, False])
@pytest.mark.parametrize(
    ('name', 'content', 'expected_message'),
    [
        ('a.cbr', b'Rar!\x1a\x07', 'unpack it'),
        ('a.cbz', b'Rar!\x1a\x07', 'unpack it'),
        ('a.MP4', b'\0\0\0\x18ftypmp42', 'is a video'),
        ('a.psd', b'8BPS', 'save it as a PNG'),
        ('a.epub', encode_zip(cover_png=encode_pages()), 'is a corrupt EPUB'),
        ('a.mobi', b'BOOKMOBI', 'convert it'),
        ('a.pdf', b'%PDF-1.4 cut off', 'a.pdf: '),
        ('a.pdf', encode_pages('PDF').replace(b'96.0 64.0', b'9' * 400 + b'.0 64.0'), 'no usable size'),
        ('a.cbz', encode_zip(inner_cbz=encode_zip(p_png=encode_pages())), 'unpack the outer one'),
        *(
            (f'a.{image_format}', encode_pages(image_format, GRAY_LEVELS), 'only the first was read')
            for image_format in ('gif', 'webp', 'png')
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else '',
)
def test_unsupported_input_reports_one_error(name, content, expected_message, is_explicit):
    Path('in', name).write_bytes(content)
    (line,) = (
        result for result in read_inputs(Path('in', name) if is_explicit else 'in').values() if isinstance(result, str)
    )
    assert line.startswith(f'in/{name}') and expected_message in line


def test_symlink_loop_fails_only_its_source():
    Path('in/a.png').write_bytes(encode_pages())
    Path('in/loop.png').symlink_to('loop.png')
    for inputs in ('in', ['in/a.png', 'in/loop.png']):
        assert read_inputs(inputs) == {'a.png': 40, 'loop.png': 'in/loop.png: Too many levels of symbolic links'}


def test_document_over_page_limit_is_rejected(monkeypatch):
    monkeypatch.setattr(documents, 'MAX_PAGES', 2)
    for image_format in ('PDF', 'TIFF'):
        (line,) = read_inputs(encode_pages(image_format, GRAY_LEVELS)).values()
        assert 'more than 2 pages' in line


@pytest.mark.parametrize(
    'make_input',
    [
        encode_pages,
        lambda: bytearray(encode_pages('PDF', resolution=96)),
        lambda: io.BytesIO(encode_pages('JPEG')),
        make_page,
        lambda: np.array(make_page()),
        lambda: encode_zip(p_png=encode_pages()),
    ],
)
def test_in_memory_inputs_are_accepted_singly_and_in_iterables(make_input):
    assert list(read_inputs(make_input()).values()) == [40]
    for container in (list, tuple, iter):
        assert list(read_inputs(container([make_input(), make_input()])).values()) == [40, 40]


def test_infinite_iterator_is_consumed_lazily():
    frames = iter(make_page, None)
    assert next(iter(plan_sources_lazily(frames))).read().shape == (64, 96, 3)


def test_unsupported_input_type_raises_type_error():
    for item in (3, io.StringIO('a')):
        with pytest.raises(TypeError, match='must be'):
            read_inputs([item])
