import shutil
from pathlib import Path

import numpy as np
import pytest
from mmengine.registry import init_default_scope

from cli import list_output_files
from comics import WORDS, write_book
from coo.datasets import COODetDataset, COOLinkDataset
from nask_cli.coo_command import main
from nask_core.structures.page import Page

# isort: split
from mmocr.datasets import OCRDataset  # importable only after the plugin has applied its patches


@pytest.mark.parametrize(
    ('regions', 'corners'), [('polygon', [5, 6, 40, 9, 20, 30]), ('box', [5, 6, 40, 6, 40, 30, 5, 30])]
)
def test_prepare_output_loads_in_mmocr(comics, regions, corners, capsys):
    root = shutil.copytree(comics, 'coo')
    triangle = Page((np.array([[5, 6], [40, 9], [20, 30]]),), ('あ゛',))
    write_book(Path(root, 'annotations', 'V.xml'), [triangle, Page((), ()), triangle])
    Path(root, 'images', 'V', '002.jpg').write_bytes(b'')
    assert main(['prepare', root, '--out', 'out', '--regions', regions]) == 1
    assert 'V/002.jpg: not an image' in capsys.readouterr().err

    init_default_scope('mmocr')
    pipeline = [{'type': 'LoadImageFromFile'}, {'type': 'LoadOCRAnnotations', 'with_polygon': True, 'with_text': True}]
    pages, crops = (
        OCRDataset(f'{task}_val.json', data_root='out', pipeline=pipeline) for task in ('textdet', 'textrecog')
    )
    assert (len(pages), pages[0]['img'].shape, pages[0]['gt_polygons'][0].tolist()) == (2, (320, 480, 3), corners)
    assert (len(crops), crops[0]['img'].shape, crops[0]['gt_texts']) == (1, (24, 35, 3), ['あ゛'])
    assert main(['prepare', root, '--out', 'out']) == 2  # existing output is not overwritten


def test_synth_pages_form_coo_dataset_independent_of_job_count(comics):
    for output_directory, jobs in (('serial', '1'), ('parallel', '2')):
        assert main(['synth', str(comics), '--out', output_directory, '--pages', '6', '--jobs', jobs]) == 0
    assert len(list_output_files('serial')) == 8
    assert all(
        Path('serial', name).read_bytes() == Path('parallel', name).read_bytes() for name in list_output_files('serial')
    )
    assert len(COODetDataset('serial', 'train')) == 6
    pages = COOLinkDataset('serial', 'train').pages
    assert {page.join_texts(word) for page in pages for word in page.get_word_chains(page.links)} <= set(WORDS)
    assert main(['synth', str(comics), '--out', 'serial', '--pages', '1']) == 2  # existing output is not overwritten


def test_synth_crops_load_as_mmocr_recognition_dataset(comics):
    argv = ['synth', str(comics), '--out', 'out', '--crops', '5', '--split', 'val']
    assert main([*argv, '--backgrounds', str(comics / 'images' / 'V')]) == 0
    init_default_scope('mmocr')
    crops = OCRDataset('textrecog_val.json', data_root='out', pipeline=[{'type': 'LoadImageFromFile'}])
    assert [crops[index]['img'].std() > 5 for index in range(len(crops))] == [True] * 5


def test_input_permission_error_is_not_reported_as_write_error(comics, capsys, monkeypatch):
    def raise_permission_error(*arguments):
        raise PermissionError(13, 'Permission denied', 'A.xml')

    monkeypatch.setattr('coo.apis.prepare.load_books', raise_permission_error)
    assert main(['prepare', str(comics), '--out', 'out']) == 2
    assert capsys.readouterr().err == "coo: [Errno 13] Permission denied: 'A.xml'\n"
