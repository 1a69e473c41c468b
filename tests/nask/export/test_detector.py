import json

import cv2
import numpy as np
import pytest
from mmocr.registry import MODELS

from detection_metrics import compute_hmean
from nask import NASKInferencer
from nask.models import RectangleProposer
from nask_cli.nask_command import main
from nask_core import Detector
from nask_core.errors import ModelError
from nask_core.zoo import resolve_config_and_weights

onnx = pytest.importorskip('onnx', reason='needs the onnx extra')


def find_settings_entry(graph):
    return next(entry for entry in graph.metadata_props if entry.key == 'nask')


@pytest.fixture(scope='module')
def onnx_path(tmp_path_factory):
    path = tmp_path_factory.mktemp('onnx') / 'model.onnx'
    assert main(['export', '--out', str(path)]) == 0
    return path


def test_exported_detector_matches_torch_for_any_size_and_region_count(onnx_path, inferencer, badge):
    photo = cv2.imread(str(badge))
    images = [
        photo,
        photo[200:330, 300:600],
        np.tile(cv2.resize(photo, None, fx=0.35, fy=0.35), (3, 10, 1)),
        photo[:9, :9],
    ]
    expected, actual = (run(images)['predictions'] for run in (inferencer, NASKInferencer(onnx_path)))
    assert [len(prediction['polygons']) for prediction in expected][::3] == [6, 0]
    assert len(expected[2]['polygons']) > 128  # more than one batch of the second stage
    for first, second in zip(expected, actual, strict=True):
        assert sorted(first['scores']) == pytest.approx(sorted(second['scores']), abs=1e-3)
    assert (
        compute_hmean(
            *((first['polygons'], second['polygons']) for first, second in zip(expected, actual, strict=True)),
            min_iou=0.97,
        )
        == 1
    )


def test_main_graph_accepts_size_not_divisible_by_32(onnx_path):
    import onnxruntime

    feed = {'image': np.zeros((101, 75, 3), np.uint8), 'rois': np.float32([[0, 30, 30, 40, 10, 0]] * 5)}
    shapes = [output.shape for output in onnxruntime.InferenceSession(onnx_path).run(None, feed)]
    assert shapes == [(3, 26, 19), (1, 48, 26, 19), (5, 7, 8, 40), (5, 8, 40, 2)]


def test_file_without_second_stage_graph_gives_same_detections(onnx_path, badge, tmp_path):
    """Files from release 0.2.0 have no separate second-stage graph."""
    graph = onnx.load(onnx_path)
    settings = json.loads(find_settings_entry(graph).value)
    legacy_settings = {key: settings[key] for key in ('version', 'steps', 'proposer', 'postprocessor')}
    onnx.helper.set_model_props(graph, {'nask': json.dumps(legacy_settings)})
    onnx.save(graph, tmp_path / 'legacy.onnx')
    assert Detector(tmp_path / 'legacy.onnx')(badge) == Detector(onnx_path)(badge)


def test_int8_export_detects_same_words(onnx_path, badge, tmp_path):
    assert main(['export', '--int8', str(badge.parent), '--out', str(tmp_path / 'int8.onnx')]) == 0
    assert (tmp_path / 'int8.onnx').stat().st_size < onnx_path.stat().st_size / 2
    assert (
        compute_hmean([Detector(path)(badge).polygons for path in (onnx_path, tmp_path / 'int8.onnx')], min_iou=0.85)
        == 1
    )


def test_export_rejects_custom_proposer(tmp_path, capsys):
    MODELS.register_module('CustomProposer', True, type('CustomProposer', (RectangleProposer,), {}))
    override = "model = dict(tis_head=dict(proposer=dict(type='CustomProposer')))"
    (tmp_path / 'custom.py').write_text(f'_base_ = {str(resolve_config_and_weights(None, None)[0])!r}\n{override}')
    arguments = (
        'export',
        '--model',
        tmp_path / 'custom.py',
        '--weights',
        'nask://nask-fast',
        '--out',
        tmp_path / 'custom.onnx',
    )
    assert main([*map(str, arguments)]) == 2
    assert 'this config has CustomProposer' in capsys.readouterr().err


def test_inferencer_rejects_unknown_preprocessing_step(onnx_path, tmp_path):
    graph = onnx.load(onnx_path)
    settings = json.loads(find_settings_entry(graph).value)
    settings['steps'] = [{'type': 'os.mkdir', 'path': str(tmp_path / 'created')}]
    find_settings_entry(graph).value = json.dumps(settings)
    onnx.save(graph, tmp_path / 'other.onnx')
    with pytest.raises(ModelError, match='not from nask export'):
        NASKInferencer(tmp_path / 'other.onnx')
    assert not (tmp_path / 'created').exists()
