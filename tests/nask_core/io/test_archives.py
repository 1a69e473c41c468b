import io
import zipfile

import pytest
from PIL import Image

from nask_core.errors import InputError
from nask_core.io import archives
from nask_core.io.inputs import list_sources

PNG_FILE = io.BytesIO()
Image.new('RGB', (3, 2)).save(PNG_FILE, 'PNG')


def write_zip(path, names, compression=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(path, 'w', compression) as archive:
        for name in names:
            archive.writestr(name, PNG_FILE.getvalue())
    return path


@pytest.mark.parametrize(
    ('encoding', 'name'), [('cp932', '第１巻/表紙ソ.png'), ('utf-8', '第１巻/表紙.png'), ('cp437', 'café.png')]
)
def test_archive_detects_member_name_encoding(encoding, name, tmp_path):
    encoded = name.encode(encoding)  # in Shift-JIS, 表 and ソ end in the byte of a backslash
    placeholder = 'x' * len(encoded)
    path = write_zip(tmp_path / '本.cbz', [placeholder, 'Thumbs.db', '__MACOSX/._a.png'])
    path.write_bytes(path.read_bytes().replace(placeholder.encode(), encoded))
    (source,) = list_sources(path, 0)
    assert (str(source.name), source.read().shape) == (name, (2, 3, 3))


@pytest.mark.parametrize(
    ('limit_name', 'message'),
    [
        ('MAX_MEMBERS', 'more than 2 files'),
        ('MAX_TOTAL_BYTES', 'unpacks to more'),
        ('MAX_MEMBER_BYTES', 'unpacks to more'),
    ],
)
def test_archive_over_limit_is_rejected_before_decompression(limit_name, message, tmp_path, monkeypatch):
    path = write_zip(tmp_path / 'a.zip', ['1.png', '2.png', '3.png'])
    monkeypatch.setattr(archives, limit_name, 2)
    monkeypatch.delattr(zipfile.ZipFile, 'open')
    with pytest.raises(InputError, match=message):
        list_sources(path, 0)[0].read()


def test_archive_rejects_unbounded_compression_method(tmp_path):
    with pytest.raises(InputError, match='not packed with Deflate'):
        list_sources(write_zip(tmp_path / 'a.zip', ['1.png'], zipfile.ZIP_BZIP2), 0)[0].read()
