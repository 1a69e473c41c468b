"""The results of `nask detect` and `nask read` in one output directory."""

from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from fake_comics import edit_json, paint_image, read_files, read_json, write_page
from nask_core.errors import InputError
from nask_core.io.generated_files import CROPS, TEXT
from nask_core.io.planning import plan_sources
from nask_core.results.output_directory import OutputDirectory
from nask_core.results.record import NASK_DETECT, NASK_READ
from nask_core.results.writers.scene_text import write_detections, write_scene_text
from nask_core.runtime.executor import Outcome

RECORD_PATH, TEXT_PATH = Path('results/preds/a.png.json'), Path('results/text/a.png.txt')
POLYGONS = [[left, 0, left + 9, 0, left + 9, 9] for left in (0, 20, 40)]


@pytest.fixture(autouse=True)
def image_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_page('a.png', 0)


def write_page_result(command, requested_kinds=(), overwrite=False, polygons=POLYGONS):
    """Write a result for `a.png` as `command` does, and return the messages for the user."""
    messages = []
    with OutputDirectory(
        Path('results'), requested_kinds, overwrite=overwrite, command=command, notify=messages.append
    ) as directory:
        (source,) = directory.reserve_output_paths(plan_sources(['a.png']))
        if command == NASK_READ:
            content = {'det_polygons': polygons, 'lines': [{'text': 'OPEN', 'regions': [0]}]}
            write_scene_text(directory, Outcome(source, source.read(), SimpleNamespace(to_json=lambda: content)))
        else:
            result = SimpleNamespace(polygons=polygons, to_json=lambda: {'polygons': polygons})
            write_detections(
                directory, Outcome(source, source.read(), result), crop_renderer=lambda *_: np.zeros((9, 9), np.uint8)
            )
    return messages


def test_read_extends_unedited_detections_and_detect_does_not_undo_it():
    assert write_page_result(NASK_DETECT) == write_page_result(NASK_READ, [TEXT]) == []
    with pytest.raises(InputError, match='another command, nask read'):
        write_page_result(NASK_DETECT)
    assert TEXT_PATH.read_text() == 'OPEN\n'
    write_page_result(NASK_DETECT, overwrite=True)
    assert not TEXT_PATH.exists() and 'lines' not in read_json(RECORD_PATH)


@pytest.mark.parametrize(
    ('requested_kinds', 'edits', 'message'),
    [([CROPS], {}, 'another command'), ([], {'polygons': []}, 'another command'), ([], {'lines': 4}, 'were added')],
)
def test_read_rejects_detections_with_crops_or_edits(requested_kinds, edits, message):
    write_page_result(NASK_DETECT, requested_kinds)
    edit_json(RECORD_PATH, **edits)
    with pytest.raises(InputError, match=message):
        write_page_result(NASK_READ, [TEXT])


def test_edited_text_file_is_kept_and_named():
    write_page_result(NASK_READ, [TEXT])
    TEXT_PATH.write_text('user edit')
    assert write_page_result(NASK_READ, [TEXT]) == [f'{TEXT_PATH}: was edited, so it is kept and not updated']
    write_page_result(NASK_DETECT, overwrite=True)
    assert TEXT_PATH.read_text() == 'user edit'
    write_page_result(NASK_READ, [TEXT], overwrite=True)
    assert TEXT_PATH.read_text() == 'OPEN\n'


def test_edited_detections_are_kept_and_cropped():
    write_page_result(NASK_DETECT)
    record = edit_json(RECORD_PATH, polygons=POLYGONS[:1])
    assert write_page_result(NASK_DETECT, [CROPS]) == [f'{RECORD_PATH}: kept your edits (polygons)']
    assert (read_json(RECORD_PATH), list(read_files('results/crops'))) == (record, ['a.png/0000.png'])


def test_edited_crop_is_kept_and_stale_crops_are_deleted():
    write_page_result(NASK_DETECT, [CROPS])
    painted_crop = paint_image('results/crops/a.png/0001.png')
    assert len(write_page_result(NASK_DETECT, [CROPS])) == 1
    write_page_result(NASK_DETECT, overwrite=True, polygons=[])
    assert read_files('results/crops') == {'a.png/0001.png': painted_crop}
