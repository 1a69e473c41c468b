"""Tests for `nask bench`."""

import hashlib
import io
import json
import shutil
from pathlib import Path

import pytest
import torch
from mmengine import Config, DefaultScope
from mmocr.registry import MODELS

from cli import list_output_files
from nask.benchmark import mmocr_zoo
from nask_cli.nask_command import main
from nask_core.detection.onnx_backend import OnnxDetectionBackend
from nask_core.zoo import ONNX_DIRECTORY
from synthetic_data import FAST_CONFIG


def read_detector_metrics():
    return json.loads(Path('results/bench/report.json').read_bytes())['detectors']


def test_bench_report_matches_nask_score(scenes, capsys):
    name = '<b>|$\\x$ ../a'
    model_arguments = '--model', 'nask-fast', f'name={name}', 'threshold=0.5', '--model', 'nask-comic'
    assert main(['bench', str(scenes), *model_arguments]) == 0
    fixed, validated = read_detector_metrics()
    assert (fixed['name'], fixed['threshold_from'], validated['threshold_from']) == (name, 'given', 'validation')
    assert r'| \<b\>\|$\\x$ ../a |' in Path('results/bench/report.md').read_text()
    assert {'accuracy_speed.png', 'report.md'} < set(list_output_files('results/bench'))
    assert {path.name for path in Path('results/bench/worst').iterdir()} - {'1_b_x_a'} == {'2_nask-comic'}
    assert all(quartiles[0] > 0 for quartiles in fixed['milliseconds'].values())
    assert fixed['peak_bytes'] > 640 * 640 * 3 * 2 + 2 * fixed['parameters']

    main(['detect', str(scenes / 'textdet_imgs' / 'test'), '--no-vis', '--weights', 'nask://nask-fast'])
    for protocol in ('iou', 'deteval', 'tiou'):
        capsys.readouterr()
        main(['score', str(scenes / 'textdet_test.json'), 'results/preds', '--protocol', protocol, '--json'])
        assert json.loads(capsys.readouterr().out)['hmean'] == pytest.approx(fixed['scores'][protocol]['hmean'])


def test_bench_times_each_stage_of_onnx_model(scenes):
    assert main(['bench', str(scenes), '--model', str(ONNX_DIRECTORY / 'nask-fast.onnx')]) == 0
    (metrics,) = read_detector_metrics()
    assert (metrics['setting'], metrics['scores']['iou']['hmean'] > 0.6) == ('ONNX Runtime, int8', True)
    assert all(quartiles[0] > 0 for quartiles in metrics['milliseconds'].values())


def test_short_side_gives_every_detector_the_same_input(synthetic_dataset, monkeypatch):
    zoo_detector = mmocr_zoo.find_zoo_detector('DB_r18')
    with DefaultScope.overwrite_default_scope('mmocr'):
        dbnet = MODELS.build(Config.fromfile(zoo_detector.config).model)
    checkpoint = io.BytesIO()
    torch.save({'state_dict': dbnet.state_dict()}, checkpoint)
    monkeypatch.setenv('TORCH_HOME', 'cache')
    monkeypatch.setattr(mmocr_zoo, 'urlopen', lambda url, timeout: io.BytesIO(checkpoint.getvalue()))
    models = 'DB_r18', 'nask-fast', str(ONNX_DIRECTORY / 'nask-fast.onnx')
    model_arguments = [argument for model in models for argument in ('--model', model, 'short_side=96')]
    assert main(['bench', str(synthetic_dataset / 'textdet_test.json'), '--limit', '1', *model_arguments]) == 0

    zoo_metrics, torch_metrics, onnx_metrics = rows = read_detector_metrics()
    assert [row['input_size'] for row in rows] == [[96, 96]] * 3
    assert zoo_metrics['seeds'][0]['sha256'] == hashlib.sha256(checkpoint.getvalue()).hexdigest()
    assert (zoo_metrics['config'], torch_metrics['config']) == (str(zoo_detector.config), str(FAST_CONFIG))
    resolved_config = Config.fromfile(Path('results/bench', zoo_metrics['resolved_config']))
    assert resolved_config.test_dataloader.dataset.pipeline[1] == {'type': 'ResizeShortSide', 'short_side': 96}
    resnet_flops = 1.82e9 * (96 / 224) ** 2  # ResNet-18's published count, scaled to this input
    assert resnet_flops < zoo_metrics['flops'] < 2 * resnet_flops
    assert (torch_metrics['flops'] > 0, onnx_metrics['flops']) == (True, None)
    shutil.rmtree('cache')  # 50 MB


def test_bench_resets_threshold_for_each_dataset(scenes):
    data_arguments = str(scenes), str(scenes / 'textdet_train.json'), '--limit', '1'
    assert main(['bench', *data_arguments, '--model', str(ONNX_DIRECTORY / 'nask-fast.onnx')]) == 0
    validated, stored = (
        json.loads(path.read_bytes())['detectors'][0] for path in sorted(Path('results/bench').glob('*/report.json'))
    )
    assert (validated['threshold_from'], stored['threshold_from']) == ('validation', 'its weights')
    assert validated['threshold'] != stored['threshold'] == OnnxDetectionBackend().polygon_decoder.threshold


@pytest.mark.parametrize('token', ['shortside=736', 'short_side=8', 'short_side=736.5', 'precision=int8', 'data='])
def test_bench_rejects_invalid_model_option(token, capsys):
    with pytest.raises(SystemExit, match='2'):
        main(['bench', 'data', '--model', 'nask-fast', token])
    assert f'--model does not take {token}; it takes name=TEXT' in capsys.readouterr().err


@pytest.mark.parametrize(
    ('arguments', 'expected'),
    [
        (['--model', 'DB_r19'], "DB_r19 is not a config file, a pretrained model or a detector in MMOCR's model zoo"),
        (['--model', 'nask-fast', 'runs/lr=0.1/epoch_1.pth'], 'epoch_1.pth: no such weights file'),
        (['--val', 'a.json', '--val', 'b.json'], 'expected one --val for each of the 1 DATA, got 2'),
    ],
)
def test_bench_reports_invalid_arguments(arguments, expected, scenes, capsys):
    assert main(['bench', str(scenes), *arguments]) == 2
    assert expected in capsys.readouterr().err


def test_bench_rejects_overlapping_validation_and_test_sets(scenes, capsys):
    assert main(['bench', str(scenes), '--val', str(scenes / 'textdet_test.json')]) == 2
    assert 'must not overlap the test set' in capsys.readouterr().err
