import base64
import json
from pathlib import PurePosixPath

import numpy as np
import pytest

from annotation_files import (
    BOX,
    IGNORED_BOX,
    WORD,
    build_label_studio_region,
    build_label_studio_task,
    to_label_studio_minimal,
    to_label_studio_value,
)
from nask_core import InputError
from nask_core.annotations.loading import pair_annotations, read_annotations
from nask_core.annotations.parsing import parse_file

RECTANGLE = {'x': 12.5, 'y': 25, 'width': 50, 'height': 25}  # `BOX`
EXPORTS = pytest.mark.parametrize('export', [dict, to_label_studio_minimal], ids=['json', 'json-min'])


def parse_export(record):
    return parse_file(json.dumps(record).encode(), '.json')


@EXPORTS
def test_rectangle_rotates_about_top_left_corner_in_pixels(export):
    (image,) = parse_export([export(build_label_studio_task([{'box': {**RECTANGLE, 'rotation': 90}}]))])
    assert image.regions.polygons[0].tolist() == [[20, 30], [20, 110], [-10, 110], [-10, 30]]
    assert (image.size, image.upright, image.regions.texts) == ((160, 120), True, (None,))


@EXPORTS
def test_texts_stay_with_interleaved_polygons_and_rectangles(export):
    rectangle = {
        'bbox': RECTANGLE,
        'label': {**RECTANGLE, 'labels': ['Ignore']},
        'transcription': {**RECTANGLE, 'text': ['B']},
    }
    regions = [build_label_studio_region(WORD, 'A'), rectangle, build_label_studio_region(IGNORED_BOX, 'C', 'D')]
    (image,) = parse_export([export(build_label_studio_task(regions))])
    assert [polygon.tolist() for polygon in image.regions.polygons] == [WORD, BOX, IGNORED_BOX]
    assert (image.regions.texts, image.regions.ignored) == (('A', 'B', 'C D'), (False, True, False))


@EXPORTS
@pytest.mark.parametrize('control_name', ['transcription', 'answer'])
def test_single_text_is_read_under_any_control_name(export, control_name):
    region = {'poly': to_label_studio_value(WORD), control_name: to_label_studio_value(WORD, text=['OPEN'])}
    assert parse_export([export(build_label_studio_task([region]))])[0].regions.texts == ('OPEN',)


def test_missing_text_is_read_from_json_and_rejected_in_json_min():
    task = build_label_studio_task([build_label_studio_region(WORD), build_label_studio_region(BOX, 'B')])
    assert parse_export([task])[0].regions.texts == (None, 'B')
    with pytest.raises(InputError, match=r'2 regions and 1 texts.*export it as JSON'):
        parse_export([to_label_studio_minimal(task)])


def test_data_column_of_json_min_is_not_text():
    task = build_label_studio_task([build_label_studio_region(WORD), build_label_studio_region(BOX)])
    assert parse_export([{**to_label_studio_minimal(task), 'caption': 'A shop'}])[0].regions.texts == (None, None)


def test_ellipse_is_centered_and_brush_is_rejected():
    ellipse = {'x': 50, 'y': 50, 'radiusX': 25, 'radiusY': 10, 'rotation': 90}
    (polygon,) = parse_export(build_label_studio_task([{'ellipse': ellipse}]))[0].regions.polygons
    assert np.array([polygon.min(0), polygon.max(0)]).tolist() == [[68, 20], [92, 100]]
    with pytest.raises(InputError, match='brush'):
        parse_export(build_label_studio_task([{'brush': {'format': 'rle', 'rle': [0, 1]}}]))


def test_only_latest_submitted_annotation_is_read():
    tasks = [
        build_label_studio_task([build_label_studio_region(WORD, text)], updated_at=date, was_cancelled=is_cancelled)
        for text, date, is_cancelled in [('A', '2024-01', False), ('B', '2024-02', False), ('C', '2024-03', True)]
    ]
    task = {**tasks[0], 'annotations': [task['annotations'][0] for task in tasks]}
    (image,) = parse_export([task, {'id': 2, 'data': {'ocr': 'unlabeled.jpg'}, 'annotations': []}])
    assert image.regions.texts == ('B',)
    assert 'several annotations' in image.warning
    task['annotations'][0]['ground_truth'] = True
    assert parse_export([task])[0].regions.texts == ('A',)


def test_cloud_storage_annotation_is_read():
    task = build_label_studio_task([build_label_studio_region(WORD, 'A')])
    (annotation,) = task.pop('annotations')
    assert parse_export({**annotation, 'task': task})[0].regions.texts == ('A',)


@pytest.mark.parametrize(
    ('url', 'image_name'),
    [
        ('/data/upload/1/3fa2c9d1-my_sign_1.jpg', 'my sign (1).jpg'),
        ('/data/upload/1/3fa2c9d1-sign.jpg', '3fa2c9d1-sign.jpg'),
        ('/data/local-files/?d=photos%5Cmy%20a+b.jpg', 'photos/my a+b.jpg'),
        ('https://example.com/caf%C3%A9.jpg?signature=1', 'café.jpg'),
        (f'/tasks/1/resolve/?fileuri={base64.urlsafe_b64encode(b"s3://bucket/a.png").decode()}', 'a.png'),
    ],
)
def test_task_pairs_with_original_or_uploaded_image(url, image_name, tmp_path):
    (tmp_path / 'project.json').write_text(json.dumps([build_label_studio_task([], url)]))
    names = [PurePosixPath('other.jpg'), PurePosixPath(image_name)]
    assert pair_annotations(read_annotations(tmp_path).images, names).pairs == {0: 1}
