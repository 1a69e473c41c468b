"""Test the tool that moves training titles to validation."""

import json
import runpy
from pathlib import Path

import pytest

move_titles = runpy.run_path(str(Path(__file__).parents[1] / 'tools' / 'hold_out_titles.py'))['move_titles']


def test_move_titles_moves_whole_titles_to_validation(tmp_path):
    source_directory, output_directory = tmp_path / 'all', tmp_path / 'split'
    source_directory.mkdir()
    for split, paths in ('train', ['a/1.jpg', 'b/1.jpg', 'b/2.jpg']), ('val', ['c/1.jpg']):
        content = {'data_list': [{'img_path': path, 'instances': []} for path in paths]}
        (source_directory / f'textdet_{split}.json').write_text(json.dumps(content))
    with pytest.raises(SystemExit, match='no training title named c'):
        move_titles(source_directory, output_directory, {'c'})

    move_titles(source_directory, output_directory, {'b'})
    for split, expected in ('train', ['a/1.jpg']), ('val', ['b/1.jpg', 'b/2.jpg', 'c/1.jpg']):
        pages = json.loads((output_directory / f'textdet_{split}.json').read_bytes())['data_list']
        assert [page['img_path'] for page in pages] == [f'../all/{path}' for path in expected]
