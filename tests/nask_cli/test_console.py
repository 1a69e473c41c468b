import subprocess
import sys
from pathlib import Path

import pytest
from PIL import Image

from nask_cli.coo_command import main


@pytest.mark.parametrize(('program', 'command'), [('nask', 'detect'), ('coo', 'link')])
def test_help_does_not_import_slow_packages(program, command):
    argv = [sys.executable, '-X', 'importtime', Path(sys.executable).with_name(program), command, '--help']
    result = subprocess.run(argv, capture_output=True, text=True, check=True)
    assert '--weights' in result.stdout
    assert not {'torch', 'numpy', 'mmengine'} & {line.split('|')[-1].strip() for line in result.stderr.splitlines()}


@pytest.mark.parametrize(
    'argv',
    [
        ['read', 'a.png', '--regions', 'missing'],
        ['read', 'a.png', '--reader', 'coo-writer'],
        ['synth', 'missing', '--out', 'out', '--pages', '1'],
        ['link', 'a.json', '--model', 'coo-joiner'],
        ['link', 'a.json', '--images', 'missing'],
        ['prepare', 'missing', '--out', 'out'],
        ['prepare', '.', '--images', '.', '--out', 'out'],
    ],
)
def test_coo_usage_error_prints_one_line_and_exits_2(argv, capsys):
    assert main(argv) == 2
    assert len(capsys.readouterr().err.splitlines()) == 1
    assert not list(Path().iterdir())


@pytest.mark.parametrize(
    'argv',
    [
        'nask score gt gt',
        'nask prepare gt --out out',
        'nask config nask-fast',
        'nask synth a.png --out out --count 1',
        'nask detect a.png --device cpu',
        'coo read a.png',
        'coo link a.json',
    ],
)
def test_default_commands_do_not_import_slow_packages(argv):
    Path('gt').mkdir()
    Path('gt/1.txt').write_text('0,0,9,0,9,9,A')
    Path('a.json').write_text('{"det_polygons": [[0, 0], [9, 9]], "rec_texts": ["a", "b"]}')
    Image.new('RGB', (9, 9)).save('a.png')
    program, *arguments = argv.split()
    command = [sys.executable, '-X', 'importtime', Path(sys.executable).with_name(program), *arguments]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.split('|')[-1].strip() for line in result.stderr.splitlines()}
    assert not {'torch', 'mmengine', 'onnx', 'rich', 'pypdfium2', 'pillow_heif'} & imported
    if arguments[0] == 'detect':
        assert not {'natsort', 'yaml', 'nask_core.io.archives', 'nask_core.io.epub'} & imported
