import io
import zipfile
from pathlib import Path

import pytest
from PIL import Image

from nask_core.errors import InputError
from nask_core.io.planning import plan_sources


@pytest.fixture(autouse=True)
def temporary_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def create_files(*names):
    for name in names:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).touch()


def plan_names(*inputs):
    return [str(source.name) for source in plan_sources(inputs, Path('out'))]


def test_plan_sources_uses_natural_order_and_skips_hidden_files():
    create_files(
        'b/ch10/1.jpg', 'b/ch2/10.JPG', 'b/ch2/9.png', 'b/Thumbs.db', 'b/._9.png', 'b/__MACOSX/1.jpg', 'b/頁.webp'
    )
    assert plan_names('b') == ['ch2/9.png', 'ch2/10.JPG', 'ch10/1.jpg', '頁.webp']


def test_plan_sources_follows_symlinks_without_cycles():
    create_files('a/1.jpg', 'b/2.jpg')
    Path('a/more').symlink_to('../b')
    Path('b/back').symlink_to('../a')
    assert plan_names('a') == ['1.jpg', 'more/2.jpg']


def test_plan_sources_assigns_unique_names():
    create_files('a/1.jpg', 'a/2.jpg', 'b/1.jpg', 'x/a/1.jpg', 'c/3.png', 'c/3.png.jpg', 'c/3.PNG', 'c/3.jpg')
    assert plan_names('a', 'b') == ['a/1.jpg', 'a/2.jpg', 'b/1.jpg']
    assert plan_names('a/1.jpg', 'x/a/1.jpg', 'a/2.jpg') == ['a/1.jpg', 'a/1 (2).jpg', '2.jpg']
    image_stems = {name.lower().removesuffix('.jpg') for name in plan_names('c')}
    assert len(image_stems) == 4


def test_plan_sources_skips_or_rejects_output_images():
    create_files('1.jpg', 'out/vis/1.jpg')
    assert plan_names('.') == ['1.jpg']
    with pytest.raises(InputError, match='another output directory'):
        plan_names('out/vis/1.jpg')


def test_plan_sources_keeps_archive_names_inside_output_directory():
    image_buffer = io.BytesIO()
    Image.new('RGB', (3, 2)).save(image_buffer, 'PNG')
    with zipfile.ZipFile('book.CBZ', 'w') as archive:
        for name in ('../../up.png', '/root.png', 'C:\\win\\1.png', 'notes.txt', '__MACOSX/a.png'):
            archive.writestr(name, image_buffer.getvalue())
    assert sorted(plan_names('book.CBZ')) == ['C_/win/1.png', 'root.png', 'up.png']
    Path('...zip').write_bytes(Path('book.CBZ').read_bytes())
    assert not any('..' in name.split('/') for name in plan_names('book.CBZ', '...zip'))
    assert [source.read().shape for source in plan_sources(['book.CBZ'])] == [(2, 3, 3)] * 3


@pytest.mark.parametrize(
    ('name', 'message'),
    [('missing.jpg', 'No such file'), ('bad.jpg', 'not an image'), ('bad.zip', 'not a zip'), ('empty', 'no images')],
)
def test_unreadable_source_error_names_input(name, message):
    create_files('bad.jpg', 'bad.zip', 'empty/notes.txt')
    (source,) = plan_sources([name])
    with pytest.raises(InputError, match=f'^{name}: .*{message}'):
        source.read()
