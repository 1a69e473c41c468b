"""Tests of the data preparation and model selection of `coo finetune`."""

import json
from pathlib import Path

import pytest
import torch
from PIL import Image

from coo.apis.finetune import ModelSelection, average_state_dicts, prepare_pages, select_best_models
from nask_core import ComicReader, InputError, ModelError
from nask_core.evaluation.end_to_end import PageCounts


def write_page(directory, name, *labels):
    """Write an image with an EXIF rotation, and a LabelMe file whose coordinates refer to the rotated image."""
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.new('L', (90, 60)).save(directory / f'{name}.jpg', exif=exif)
    shapes = [{'label': label, 'points': [[5, 5], [40, 80]], 'shape_type': 'rectangle'} for label in labels]
    (directory / f'{name}.json').write_text(json.dumps({'shapes': shapes, 'imagePath': f'C:\\scans\\{name}.jpg'}))


def test_prepare_pages_holds_out_pages_with_and_without_effects(tmp_path):
    for page_index in range(20):
        write_page(tmp_path, page_index, *(['ドン', '?', '###'] if page_index < 10 else []))
    train_pages, validation_pages = prepare_pages(tmp_path, tmp_path / 'dataset')
    assert (len(train_pages), [page.effects.texts for page in validation_pages]) == (16, [('ドン', '')] * 2 + [()] * 2)
    assert not {page.path for page in train_pages} & {page.path for page in validation_pages}
    assert (train_pages[0].read_gray().shape, len(train_pages[0].ignored)) == ((90, 60), 1)


def test_prepare_pages_rotates_sideways_pages_upright(tmp_path, monkeypatch):
    monkeypatch.setattr('coo.apis.finetune.estimate_quarter_turns', lambda *_: 1)
    for page_index in range(2):
        write_page(tmp_path, page_index, 'ドン')
    (page,), _ = prepare_pages(tmp_path, tmp_path / 'dataset')
    (polygon,) = page.effects.polygons
    assert (page.read_gray().shape, *polygon.min(0), *polygon.max(0)) == ((60, 90), 5, 20, 80, 55)


def test_prepare_pages_rejects_too_few_pages_and_missing_image(tmp_path):
    write_page(tmp_path, 1, 'ドン')
    with pytest.raises(InputError, match='two or more pages'):
        prepare_pages(tmp_path, tmp_path / 'dataset')
    (tmp_path / '1.jpg').unlink()
    with pytest.raises(InputError, match='is missing'):
        prepare_pages(tmp_path, tmp_path / 'dataset')


def test_select_best_models_keeps_pretrained_model_only_if_better():
    def select_models(*correct_counts):
        selections = [ModelSelection(detector, reader) for detector in (False, True) for reader in (False, True)]
        return select_best_models(
            {
                selection: PageCounts(9, 9, 9, 9, 9, 9, count, 0)
                for selection, count in zip(selections, correct_counts, strict=True)
            }
        )

    assert (select_models(5, 5, 5, 5), select_models(5, 7, 4, 6), select_models(5, 4, 4, 3)) == (
        (True, True),
        (False, True),
        (False, False),
    )


def test_average_state_dicts_averages_only_floating_point_tensors():
    pretrained_state, fine_tuned_state = (
        {'weight': torch.tensor(value * 1.0), 'table': torch.tensor(value)} for value in (2, 6)
    )
    assert average_state_dicts(pretrained_state, fine_tuned_state) == {'weight': 4, 'table': 6}


def test_comic_reader_rejects_invalid_model_directory_and_conflicting_options(tmp_path):
    with pytest.raises(ModelError, match='not a directory from coo finetune'):
        ComicReader(model=tmp_path)
    with pytest.raises(ModelError, match='cannot be combined with a detector or a reader'):
        ComicReader(Path('custom.onnx'), model=tmp_path)
