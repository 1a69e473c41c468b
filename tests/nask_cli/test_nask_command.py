import json
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import cv2
import pytest
from mmengine import Config
from PIL import Image

from cli import list_output_files
from detection_metrics import compute_hmean
from nask_cli.nask_command import main

BADGE = Path(__file__).parents[2] / 'samples' / 'photos' / 'badge.jpg'
NASK = Path(sys.executable).with_name('nask')


def test_detect_mirrors_directory_and_applies_exif_orientation():
    Path('book/ch1').mkdir(parents=True)
    shutil.copy(BADGE, 'book/ch1/001.jpg')
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.open(BADGE).transpose(Image.Transpose.ROTATE_90).save('book/rotated.PNG', exif=exif)
    assert main(['detect', 'book']) == 0
    assert list_output_files() == [
        'preds/ch1/001.jpg.json',
        'preds/rotated.PNG.json',
        'vis/ch1/001.jpg',
        'vis/rotated.PNG.jpg',
    ]
    upright, rotated = (json.loads(Path('results', name).read_text()) for name in list_output_files()[:2])
    assert (rotated['width'], rotated['height']) == (900, 640)
    assert compute_hmean((upright['polygons'], rotated['polygons']), min_iou=0.99) == 1
    assert cv2.absdiff(cv2.imread('results/vis/ch1/001.jpg'), cv2.imread(str(BADGE))).max() > 100


def test_detect_reports_each_invalid_image_and_continues():
    Path('truncated.jpg').write_bytes(BADGE.read_bytes()[:5000])
    command = [NASK, 'detect', 'missing\n.jpg', 'truncated.jpg', BADGE, '--out', 'out', '--no-vis']
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 1
    assert len(result.stdout.splitlines()) == 1
    missing_error, truncated_error = result.stderr.splitlines()
    assert missing_error == r'nask: missing\n.jpg: No such file or directory'
    assert truncated_error.startswith('nask: truncated.jpg: image file is truncated')
    assert list_output_files('out') == ['preds/badge.jpg.json']


@pytest.mark.parametrize(
    'argv',
    [
        ['detect', 'a.jpg', '--model', 'nask-slow'],
        ['detect', 'a.jpg', '--device', 'abacus'],
        ['detect', 'a.jpg', '--out', str(BADGE)],
        ['detect', 'a.jpg', '--model', 'missing.onnx'],
        ['detect', 'a/1.jpg', 'b/1.png', '--format', 'icdar'],
        ['score', 'missing', 'missing.zip'],
        ['prepare', '.', '--out', 'out'],
        ['synth', 'missing', '--out', 'out', '--count', '1'],
        ['bench', 'missing'],
        ['export', '--out', 'model.bin'],
        ['config', 'nask-slow'],
        ['publish', 'missing.pth', 'out.safetensors'],
    ],
)
def test_nask_usage_error_prints_one_line_and_exits_2(argv, capsys):
    assert main(argv) == 2
    assert len(capsys.readouterr().err.splitlines()) == 1
    assert not list(Path().iterdir())


def test_config_prints_inheritable_path_for_every_name(capsys):
    main(['config'])
    names = capsys.readouterr().out.split()
    assert {'nask-fast', 'coo-linker', 'nask_resnet50_10e_ctw1500'} < set(names)
    for name in names:
        main(['config', name])
        Path('derived.py').write_text(f'_base_ = {capsys.readouterr().out.strip()!r}')
        assert Config.fromfile('derived.py').model.type


@pytest.mark.skipif(sys.platform != 'linux', reason='sets a limit on memory')
def test_detect_rejects_oversized_inputs_under_memory_limit():
    Image.new('1', (14_000, 14_000)).save('huge.png')
    with (
        zipfile.ZipFile('bomb.cbz', 'w', zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open('1.png', 'w') as member,
    ):
        for _ in range(300):
            member.write(bytes(2**20))
    program = (
        'import re, resource; from nask_cli.nask_command import main\n'
        f'main(["detect", {str(BADGE)!r}])\n'
        'used = int(re.search(r"VmData:\\s*(\\d+)", open("/proc/self/status").read())[1]) * 1024\n'
        'resource.setrlimit(resource.RLIMIT_DATA, (used + 2**28,) * 2)\n'
        f'raise SystemExit(main(["detect", "huge.png", "bomb.cbz", {str(BADGE)!r}, "--out", "out"]))'
    )
    result = subprocess.run([sys.executable, '-c', program], capture_output=True, text=True)
    assert result.stderr.splitlines() == [
        'nask: huge.png: more than 170 megapixels',
        'nask: bomb.cbz/1.png: not an image, or a damaged one',
    ]
    assert (result.returncode, list_output_files('out')) == (1, ['preds/badge.jpg.json', 'vis/badge.jpg'])
