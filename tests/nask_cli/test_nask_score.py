"""`nask score` on rotated photos and on comics, and the limits that it shares with `nask prepare`."""

import json
from pathlib import Path

import numpy as np
import pytest

from annotation_files import BOX, IGNORED_BOX, IMAGE_SIZE, WORD, join_coordinates
from nask_cli.nask_command import main
from nask_core.evaluation import limits
from nask_core.geometry.exif_orientation import to_stored_pixels


def write_rows(directory, polygons, texts=None, name='a'):
    Path(directory).mkdir(exist_ok=True)
    rows = zip(polygons, texts or ['A'] * len(polygons), strict=True)
    Path(directory, f'{name}.txt').write_text(''.join(f'{join_coordinates(points)},{text}\n' for points, text in rows))


def write_record(polygons, **fields):
    Path('preds').mkdir(exist_ok=True)
    record = {'width': IMAGE_SIZE[0], 'height': IMAGE_SIZE[1], 'polygons': polygons, **fields}
    Path('preds/a.jpg.json').write_text(json.dumps(record))


def get_score(capsys, *arguments):
    assert main(['score', *arguments, '--json']) == 0
    return json.loads(capsys.readouterr().out)


def get_error(capsys, *arguments):
    assert main(list(arguments)) == 2
    output, error = capsys.readouterr()
    assert (output, error.count('\n')) == ('', 1)
    return error


@pytest.mark.parametrize('orientation', range(2, 9))
@pytest.mark.parametrize('polygons', [[WORD], [WORD, IGNORED_BOX]], ids=['one', 'two'])
def test_rotated_photo_without_images_is_scored_or_rejected_with_cause(orientation, polygons, capsys):
    stored_size = IMAGE_SIZE[:: -1 if orientation > 4 else 1]
    write_rows('truth', [to_stored_pixels(polygon, stored_size, orientation) for polygon in polygons])
    write_record(polygons)
    assert 'EXIF rotation; pass the images with --images' in get_error(capsys, 'score', 'truth', 'preds')
    provenance = {'source': 'a.jpg', 'fingerprint': '', 'written': {}, 'orientation': orientation}
    write_record(polygons, provenance=provenance)
    assert get_score(capsys, 'truth', 'preds')['hmean'] == 1


def test_coincidental_match_under_rotation_is_scored_as_false_positive(capsys):
    write_rows('truth', [WORD, IGNORED_BOX])
    write_record([to_stored_pixels(WORD, IMAGE_SIZE, 3).tolist(), [0, 110, 9, 110, 9, 119]])
    assert get_score(capsys, 'truth', 'preds')['hmean'] == 0


def test_ignored_region_of_record_is_neither_truth_nor_prediction(capsys):
    write_record([BOX], ignored_polygons=[IGNORED_BOX])
    write_rows('one', [BOX])
    write_rows('two', [BOX, IGNORED_BOX], ['###', '###'])
    assert get_score(capsys, 'one', 'preds')['hmean'] == get_score(capsys, 'preds', 'two')['hmean'] == 1


def test_spotting_rejects_japanese_and_counts_ignored_words(capsys):
    write_rows('japanese', [BOX, WORD, IGNORED_BOX], ['ドン', 'ゴゴゴ', 'BOOM'])
    error = get_error(capsys, 'score', 'japanese', 'japanese', '--protocol', 'spotting')
    assert '2 of the 3 labeled words have others; for comics, coo score' in error
    write_rows('english', [BOX, WORD, IGNORED_BOX], ['OW', '?!', 'BOOM'])
    assert main(['score', 'english', 'english', '--protocol', 'spotting']) == 0
    assert 'ignores 2 of the 3 labeled words' in capsys.readouterr().err


def build_comb(vertex_count):
    teeth = [[1 + 1000 * (index % 2), index * 1000 / vertex_count] for index in range(vertex_count)]
    return np.array([*teeth, [0, 1000], [0, 0]])


def test_score_rejects_too_many_pairs_and_crossings(capsys):
    write_rows('boxes', [BOX] * 500)
    error = get_error(capsys, 'score', 'boxes', 'boxes')
    assert error.startswith('nask: a: ')
    assert '200,000 overlapping pairs' in error
    write_rows('horizontal', [build_comb(1000)])
    write_rows('vertical', [build_comb(1000)[:, ::-1]])
    assert 'cross 500,000 times' in get_error(capsys, 'score', 'horizontal', 'vertical', '--lines', 'lines')


@pytest.mark.parametrize(
    ('limit_name', 'limit', 'expected'), [('MAX_PAIRS', 2500, 'a dataset may'), ('MAX_PAIR_VERTICES', 999, 'vertices')]
)
def test_score_limits_dataset_pairs_and_vertices(limit_name, limit, expected, capsys, monkeypatch):
    monkeypatch.setattr(limits, limit_name, limit)
    for name in 'abcdef':
        write_rows('boxes', [BOX] * 50, name=name)
    assert expected in get_error(capsys, 'score', 'boxes', 'boxes')


def test_prepare_and_score_reject_polygon_past_crossing_limit(capsys):
    write_rows('set', [np.random.default_rng(0).integers(0, 1000, (2000, 2))])
    for arguments in (['prepare', 'set', '--out', 'out'], ['score', 'set', 'set']):
        assert 'set/a.txt: line 1: a polygon may cross itself at most 500 times' in get_error(capsys, *arguments)
