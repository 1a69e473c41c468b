import os
import pickle
import subprocess
import sys
import tarfile
import zipfile
from importlib.util import find_spec

import numpy as np
import pytest
import torch
from mmengine.logging import HistoryBuffer
from mmengine.registry import OPTIM_WRAPPERS
from mmengine.runner import CheckpointLoader
from mmengine.structures import InstanceData
from mmocr.structures import TextDetDataSample
from safetensors.torch import save_file

from detection_metrics import compute_hmean
from nask.compat.checkpoints import LOADS_WEIGHTS_ONLY, load_restricted
from shapes import make_curved_polygon


def test_import_nask_applies_only_required_patches():
    program = (
        'import nask, gc, importlib.util, mmengine, mmocr.models, mmocr.datasets, numpy\n'
        'assert numpy.int0 is numpy.intp and gc.isenabled() and not gc.get_freeze_count()\n'
        'assert mmengine.dist.utils._init_dist_pytorch.__module__ == "mmengine.dist.utils"\n'
        'assert mmocr.models.TextSnakeModuleLoss._draw_center_region_maps.__module__.startswith("mmocr")\n'
        'is_patched = mmengine.config.config.is_installed.__module__.startswith("nask")\n'
        'assert is_patched == (importlib.util.find_spec("pkg_resources") is None)'
    )
    subprocess.run([sys.executable, '-c', program], check=True)


@pytest.mark.skipif(find_spec('mmcv._ext') is not None, reason='full mmcv is installed')
def test_missing_mmcv_operator_requires_full_mmcv():
    from mmcv.ops import nms
    from mmengine.utils.dl_utils import mmcv_full_available

    assert not mmcv_full_available()
    with pytest.raises(RuntimeError, match='needs full mmcv'):
        nms(torch.zeros(1, 4), torch.zeros(1), 0.5)


class PickledCall:
    def __init__(self, function, *arguments):
        self.call = function, arguments

    def __reduce__(self):
        return self.call


LOADERS = [load_restricted] + [lambda path: CheckpointLoader.load_checkpoint(str(path))] * LOADS_WEIGHTS_ONLY


@pytest.mark.parametrize('as_zip', [True, False])
@pytest.mark.parametrize('load', LOADERS)
def test_loader_accepts_mmengine_checkpoint(tmp_path, load, as_zip):
    torch.save(
        {'log': HistoryBuffer([1.0, 3.0], [1, 1]), 'best': np.float32(2), 'w': torch.ones(2)},
        tmp_path / 'a.pth',
        _use_new_zipfile_serialization=as_zip,
    )
    checkpoint = load(tmp_path / 'a.pth')
    assert checkpoint['log'].mean() == checkpoint['best'] == checkpoint['w'].sum() == 2


@pytest.mark.parametrize('as_zip', [True, False])
@pytest.mark.parametrize('load', LOADERS)
def test_loader_rejects_other_callables(tmp_path, load, as_zip):
    for payload in (PickledCall(os.mkdir, str(tmp_path / 'created')), PickledCall(getattr, HistoryBuffer, '__init__')):
        torch.save({'state_dict': payload}, tmp_path / 'a.pth', _use_new_zipfile_serialization=as_zip)
        with pytest.raises(pickle.UnpicklingError):
            load(tmp_path / 'a.pth')
    (tmp_path / 'a.pth').write_bytes(
        pickle.dumps(PickledCall(os.mkdir, str(tmp_path / 'created')), 2)
    )  # in place of the header
    with pytest.raises(pickle.UnpicklingError):
        load(tmp_path / 'a.pth')
    assert not (tmp_path / 'created').exists()


def test_checkpoint_loader_reads_safetensors(tmp_path):
    save_file({'w': torch.ones(2)}, tmp_path / 'a.SafeTensors')
    assert CheckpointLoader.load_checkpoint(str(tmp_path / 'a.SafeTensors'))['state_dict']['w'].tolist() == [1, 1]


@pytest.mark.skipif(torch.cuda.is_available(), reason="with a GPU, mmengine's wrapper is used")
def test_cpu_amp_uses_bfloat16():
    layer = torch.nn.Linear(2, 2)
    optimizer = torch.optim.SGD(layer.parameters(), lr=0.1)
    wrapper = OPTIM_WRAPPERS.build(dict(type='AmpOptimWrapper', optimizer=optimizer, loss_scale='dynamic'))
    with wrapper.optim_context(layer):
        assert layer(torch.ones(1, 2)).dtype == torch.bfloat16


@pytest.mark.one_stack
def test_mps_uses_cpu_amp_and_cpu_ranks():
    program = (
        'import os, mmengine.device.utils as devices\n'
        'devices.DEVICE, os.environ["RANK"] = "mps", "0"\n'
        'import nask, mmengine\n'
        'assert mmengine.OPTIM_WRAPPERS.get("AmpOptimWrapper").__module__.startswith("nask")\n'
        'assert mmengine.dist.utils._init_dist_pytorch.__module__.startswith("nask") and devices.get_device() == "cpu"'
    )
    subprocess.run([sys.executable, '-c', program], check=True)


def test_textsnake_targets_decode_to_input_polygon():
    from mmocr.models import TextSnakePostprocessor
    from mmocr.registry import MODELS

    word = make_curved_polygon((64, 64), 100, 24, 1, 0, point_count=7)
    sample = TextDetDataSample(metainfo={'img_shape': (128, 128), 'scale_factor': (1, 1)})
    sample.gt_instances = InstanceData(polygons=[word.astype(np.float32).ravel()], ignored=torch.tensor([False]))
    text, _, center, radius, sine, cosine = (
        torch.as_tensor(target[0]).float() for target in MODELS.get('TextSnakeModuleLoss')().get_targets([sample])
    )
    maps = torch.stack([text * 20 - 10, center * 20 - 10, sine, cosine, radius])
    assert compute_hmean(([word], TextSnakePostprocessor()(maps[None], [sample])[0].pred_instances.polygons)) == 1


def test_load_restricted_rejects_tar_zip_polyglot(tmp_path):
    with tarfile.open(tmp_path / 'a.pth', 'w') as archive:
        archive.addfile(tarfile.TarInfo('PK'))
    with zipfile.ZipFile(tmp_path / 'a.pth', 'a') as archive:
        archive.writestr('empty', '')
    with pytest.raises(pickle.UnpicklingError, match='a tar file'):
        load_restricted(tmp_path / 'a.pth')
