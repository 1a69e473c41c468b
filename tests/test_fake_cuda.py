"""Every kind of model on a GPU, real or fake, and the CUDA kernel source on the host."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from comics import (
    M4C_CONFIG,
    PAIRS_CONFIG,
    build_small_comic_config,
    build_small_linker_config,
    reduce_trba_width,
)
from comics import build_smoke_config as build_comic_smoke_config
from config_files import reduce_backbone
from coo.apis.prepare import prepare_dataset
from nask_core.zoo import get_config_directory, list_pretrained_models
from synthetic_data import FAST_CONFIG, PAPER_CONFIG, build_smoke_config

SUPPORT_DIRECTORY = Path(__file__).parent / 'support'
METRICS = {
    'nask-fast': 'iou/hmean',
    'paper': 'iou/hmean',
    'abcnetv2': 'iou/hmean',
    'spn': 'iou/hmean',
    'nask-comic': 'iou/hmean',
    'coo-reader': 'recog/word_acc',
    'trba': 'recog/word_acc',
    'coo-masker': 'strokes/covered',
    'coo-linker': 'link/hmean',
    'm4c': 'link/hmean',
}

requires_linux = pytest.mark.skipif(sys.platform != 'linux', reason="needs Linux's dynamic linker and fibers")
HAS_GPU = torch.cuda.is_available()
SUPPORTS_FAKE_CUDA = sys.platform == 'linux' and torch.__version__.startswith('2.16.') and torch.version.cuda
requires_real_or_fake_gpu = pytest.mark.skipif(
    not (HAS_GPU or SUPPORTS_FAKE_CUDA),
    reason='needs a GPU, or Linux and the CUDA build of torch 2.16 for a fake device',
)


def run_python(*arguments):
    environment = {**os.environ, 'PYTHONPATH': os.pathsep.join([str(SUPPORT_DIRECTORY), *sys.path])}
    result = subprocess.run([sys.executable, *arguments], env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr[-5000:]
    return result.stdout


def run_with_gpu(program, *arguments):
    run_python('-c', ('' if HAS_GPU else 'import fake_cuda; fake_cuda.install_fake_device()\n') + program, *arguments)


def build_tiny_config(kind, synthetic_dataset, comics, directory):
    configs = get_config_directory()
    if kind in ('nask-fast', 'paper'):
        config = build_smoke_config(FAST_CONFIG if kind == 'nask-fast' else PAPER_CONFIG, synthetic_dataset, directory)
    elif kind in ('abcnetv2', 'spn'):
        config = build_comic_smoke_config(
            configs / f'coo/detection/{kind}_resnet50_polygon.py', comics, directory, samples=2
        )
    elif kind in ('nask-comic', 'coo-reader'):
        return build_small_comic_config(list_pretrained_models()[kind].config, comics, directory)
    elif kind == 'trba':
        prepare_dataset(comics, comics / 'images', directory / 'crops')
        reduce_trba_width(
            config := build_comic_smoke_config(configs / 'coo/trba/row7_2d_64.py', directory / 'crops', directory)
        )
        return config
    elif kind == 'coo-masker':
        return build_comic_smoke_config(configs / 'coo/masker_unet_synthetic.py', comics, directory)
    else:
        return build_small_linker_config({'coo-linker': PAIRS_CONFIG, 'm4c': M4C_CONFIG}[kind], comics, directory)
    reduce_backbone(config)
    return config


@pytest.fixture(scope='module')
def outcome_directory(synthetic_dataset, comics, tmp_path_factory):
    directory = tmp_path_factory.mktemp('gpu')
    for kind in METRICS:
        (directory / kind).mkdir()
        build_tiny_config(kind, synthetic_dataset, comics, directory / kind).dump(str(directory / f'{kind}.py'))
    run_with_gpu(
        'import sys, gpu_runs; gpu_runs.write_outcomes(sys.argv[1:])', *(directory / f'{k}.py' for k in METRICS)
    )
    return directory


@requires_real_or_fake_gpu
@pytest.mark.parametrize('kind', METRICS)
def test_model_trains_resumes_and_tests_in_float16(kind, outcome_directory):
    outcome = json.loads((outcome_directory / f'{kind}.json').read_text())
    assert METRICS[kind] in outcome.pop('metrics', []), outcome
    assert outcome == {'devices': ['cuda'], 'resumed': True, 'learned': True}


@requires_real_or_fake_gpu
def test_pretrained_predictions_match_between_gpu_and_cpu(badge):
    program = """
import sys, cv2, numpy as np, pytest, torch
from coo import COOInferencer
from nask import NASKInferencer

with pytest.raises(RuntimeError, match='same device'):
    torch.ones(2, device='cuda') + torch.ones(2)
cases = (NASKInferencer, sys.argv[1], 'scores'), (COOInferencer, sys.argv[2], 'rec_texts')
for inferencer_class, path, key in cases:
    cpu_predictions = inferencer_class(device='cpu', dtype=torch.float32)(path)['predictions'][0][key]
    assert cpu_predictions
    assert inferencer_class()(path)['predictions'][0][key] == pytest.approx(cpu_predictions, abs=0.02)

image = cv2.imread(sys.argv[1])
crops = [image[:, index * 20 :] for index in range(16)]
photos = [crop if index % 3 else np.rot90(crop) for index, crop in enumerate(crops)]
torch.backends.cudnn.allow_tf32 = False
options = dict(dtype=torch.float32, short_side=192)
cpu_inferencer, gpu_inferencer = NASKInferencer(device='cpu', **options), NASKInferencer(device='cuda', **options)
expected = [pytest.approx(prediction['scores'], abs=1e-3) for prediction in cpu_inferencer(photos)['predictions']]
for batch_size in 3, 16:
    if sys.argv[3] == 'fake':  # a real GPU keeps no count
        from fake_cuda.tensors import launches, syncs

        launches.clear()
        syncs.clear()
    actual = [prediction['scores'] for prediction in gpu_inferencer(photos, batch_size=batch_size)['predictions']]
    assert actual == expected and all(actual)
if sys.argv[3] == 'fake':
    assert launches.total() < 60 * len(photos) and syncs.total() < len(photos), (launches, syncs)
"""
    run_with_gpu(program, badge, badge.parents[1] / 'comic' / 'page.png', 'real' if HAS_GPU else 'fake')


@requires_linux
@pytest.mark.one_stack
def test_cuda_kernel_matches_reference_on_host(tmp_path):
    program = """
import pathlib, sys, cuda_on_host
from geoalign_checks import CASES, CHECKS, check_case

cuda_on_host.install_host_kernel(pathlib.Path(sys.argv[1]))
for case in CASES:
    check_case('cpu', *case)
for check in CHECKS:
    check('cpu')
"""
    run_python('-c', program, tmp_path / 'geoalign')
