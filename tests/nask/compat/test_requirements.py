import os
import subprocess
import sys
from pathlib import Path

import pytest
from mmengine import Config
from mmengine.config import config
from mmengine.runner import CheckpointLoader

from nask.compat import package_paths, requirements
from nask_core.zoo import config_files


@pytest.mark.parametrize(
    ('installed', 'command'),
    [
        ({'mmdet': '3.3.0'}, 'MMOCR 1.0.1 does not support mmdet 3.3.0. Run: pip install mmdet==3.1.0'),
        ({'mmcv-lite': '2.2.0'}, 'Run: pip uninstall -y mmcv-lite && pip install mmcv-lite==2.0.1'),
        ({'mmcv': '2.1.0'}, 'needs mmcv 2.0, got mmcv 2.1.0'),
        ({'mmcv-lite': '2.2.0', 'mmdet': '3.3.0'}, 'pip install mmdet==3.1.0 mmcv-lite==2.0.1$'),
        ({'mmcv-full': '1.7.2'}, 'pip uninstall -y mmcv-full'),
    ],
)
def test_version_error_includes_fix_command(installed, command, monkeypatch):
    versions = {'mmocr': '1.0.1', 'mmdet': '3.1.0', **installed}
    monkeypatch.setattr(
        requirements,
        '_get_installed_versions',
        lambda *names: {name: versions[name] for name in names if name in versions},
    )
    requirements.check_requirements()  # versions are not checked when every import succeeds

    def fail_mmocr_import(name):
        assert name != 'mmocr'

    monkeypatch.setattr(requirements, 'import_module', fail_mmocr_import)
    with pytest.raises(requirements.SetupError, match=command):
        requirements.check_requirements()


NO_LIBGL = 'cv2.py', 'raise ImportError("libGL.so.1: cannot open shared object file")', 'apt-get install libgl1'
NO_MMCV = (
    'sitecustomize.py',
    'import sys; sys.modules["mmcv"] = None',
    'mmcv is not installed. Run: pip install mmcv-lite',
)
NO_TIMM = 'sitecustomize.py', 'import sys; sys.modules["timm"] = None', "run: pip install '.[plugin]'"


@pytest.mark.parametrize(
    ('command_line', 'setup_error'),
    [
        ('nask detect a', NO_LIBGL),
        ('nask score a b', NO_LIBGL),
        ('coo read a --device cuda', NO_MMCV),
        ('nask export', NO_TIMM),
    ],
)
def test_command_reports_setup_error_in_one_line(command_line, setup_error, tmp_path):
    name, program, advice = setup_error
    (tmp_path / name).write_text(program)
    tool, *arguments = command_line.split()
    environment = {**os.environ, 'PYTHONPATH': str(tmp_path)}
    result = subprocess.run(
        [Path(sys.executable).with_name(tool), *arguments], env=environment, capture_output=True, text=True
    )
    (line,) = result.stderr.splitlines()
    assert (result.returncode, advice in line) == (2, True)


def test_mmengine_import_preserves_setup_error():
    program = (
        'import mmengine.utils, sys; sys.modules["mmcv"] = None; mmengine.utils.import_modules_from_strings("nask")'
    )
    result = subprocess.run([sys.executable, '-c', program], capture_output=True, text=True)
    assert NO_MMCV[2] in result.stderr.splitlines()[-1]


def test_mmocr_base_config_resolves_without_pkg_resources(monkeypatch):
    monkeypatch.setitem(sys.modules, 'pkg_resources', None)
    for name in ('is_installed', 'get_installed_path'):
        monkeypatch.setattr(config, name, None)
    package_paths.patch_package_lookup()
    assert Config.fromfile(str(config_files()['dbnet_resnet18_totaltext'])).model.neck.type == 'FPNC'


def test_checkpoint_loader_resolves_pretrained_model_name():
    assert 'tis_head.output.weight' in CheckpointLoader.load_checkpoint('nask://nask-fast')['state_dict']
