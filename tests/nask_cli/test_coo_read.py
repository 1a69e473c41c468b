import json
import zipfile
from pathlib import Path

import cv2
import pytest

from cli import list_output_files
from nask_cli import nask_command
from nask_cli.coo_command import main

PAGE = Path(__file__).parents[2] / 'samples' / 'comic' / 'page.png'


def read_record(name):
    return json.loads(Path(name).read_bytes())


def test_read_writes_masks_for_cbz_and_reports_corrupt_page(capsys):
    with zipfile.ZipFile('chapter.cbz', 'w') as book:
        book.write(PAGE, 'ch1/1.png')
        book.writestr('ch1/2.png', 'broken')
    for _ in range(2):  # the second run must not treat the first run's masks as inputs
        assert main(['read', '--masks', 'regions', '.']) == 1
        page = 'chapter.cbz/ch1/1.png'
        assert list_output_files() == [
            'effects.csv',
            'index.html',
            f'masks/{page}.png',
            f'page_copies/{page}',
            f'preds/{page}.json',
            f'vis/{page}.jpg',
        ]
    assert 'coo: chapter.cbz/ch1/2.png: not an image' in capsys.readouterr().err
    mask = cv2.imread(f'results/masks/{page}.png', cv2.IMREAD_UNCHANGED)
    assert (mask.shape, mask[190, 150], mask[945, 660], mask[220, 413]) == ((1170, 826), 255, 0, 0)


@pytest.mark.one_stack
def test_stroke_masks_cover_only_glyphs_and_mask_kind_persists():
    masks = {}
    for kind in (['regions'], []):
        assert main(['read', '--masks', *kind, str(PAGE)]) == main(['read', str(PAGE)]) == 0
        masks[bool(kind)] = cv2.imread('results/masks/page.png.png', cv2.IMREAD_UNCHANGED) > 0
    assert 0.3 < masks[False].sum() / masks[True].sum() < 0.7
    assert (masks[False] & ~masks[True]).sum() < 0.05 * masks[False].sum()


def test_read_composes_with_nask_detect_and_coo_link():
    assert nask_command.main(['detect', str(PAGE), '--model', 'nask-comic', '--out', 'detected', '--no-vis']) == 0
    assert main(['read', str(PAGE), '--regions', 'detected/preds', '--out', 'read', '--no-vis']) == 0
    assert list_output_files('read') == ['effects.csv', 'preds/page.png.json']
    detection_record, reading_record = (
        read_record('detected/preds/page.png.json'),
        read_record('read/preds/page.png.json'),
    )
    assert (reading_record['det_polygons'], reading_record['det_scores']) == (
        detection_record['polygons'],
        detection_record['scores'],
    )
    assert main(['link', 'read/preds']) == 0
    assert read_record('results/preds/page.png.json') == reading_record
