"""Toolkit and architecture selection, tested with fake nvcc scripts."""

import pytest
import torch

from geoalign import toolkit
from geoalign.errors import BuildError


def install_fake_toolkit(home, version, architectures=(52, 60, 75, 80, 86)):
    (home / 'bin').mkdir(parents=True)
    architecture_list = ' '.join(f'compute_{number}' for number in architectures)
    return write_script(
        home / 'bin' / 'nvcc',
        f"""case $1 in
        --version) echo 'Cuda compilation tools, release {version}, V{version}.1';;
        --list-gpu-arch) echo {architecture_list};;
        --dryrun) echo '#$ _HERE_={home}/bin' >&2;;
        esac""",
    ).parents[1]


def write_script(path, text):
    path.write_text(f'#!/bin/sh\n{text}\n')
    path.chmod(0o755)
    return path


@pytest.fixture(autouse=True)
def environment_without_cuda(tmp_path, monkeypatch):
    monkeypatch.setattr(toolkit, 'DEFAULT_INSTALL_DIRECTORY', tmp_path)
    monkeypatch.setattr(torch.version, 'cuda', '11.7')
    monkeypatch.setenv('PATH', str(tmp_path / 'conda' / 'bin'))
    for name in ('CUDA_HOME', 'CUDA_PATH', 'TORCH_CUDA_ARCH_LIST'):
        monkeypatch.delenv(name, raising=False)


def set_gpu_capabilities(monkeypatch, *capabilities):
    monkeypatch.setattr(torch.cuda, 'device_count', lambda: len(capabilities))
    monkeypatch.setattr(torch.cuda, 'get_device_capability', capabilities.__getitem__)


@pytest.mark.parametrize('matching_name', ['conda', 'cuda', 'cuda-11.8', 'cuda_home'])
def test_find_toolkit_matches_torch_cuda_version(matching_name, tmp_path, monkeypatch):
    monkeypatch.setenv('CUDA_HOME', str(tmp_path / 'cuda_home'))
    for name in ('conda', 'cuda', 'cuda-11.8', 'cuda_home'):
        install_fake_toolkit(tmp_path / name, '11.8' if name == matching_name else '12.4')
    assert toolkit.find_toolkit() == tmp_path / matching_name


def test_find_toolkit_resolves_wrapper_script(tmp_path):
    home = install_fake_toolkit(tmp_path / 'elsewhere', '11.7')
    (tmp_path / 'conda' / 'bin').mkdir(parents=True)
    write_script(tmp_path / 'conda' / 'bin' / 'nvcc', f'exec {home}/bin/nvcc "$@"')
    assert toolkit.find_toolkit() == home


def test_find_toolkit_error_names_required_version(tmp_path):
    install_fake_toolkit(tmp_path / 'cuda', '12.4')
    with pytest.raises(BuildError, match='nvcc of CUDA 11'):
        toolkit.find_toolkit()


@pytest.mark.parametrize(
    ('arch_list', 'gpus', 'expected'),
    [
        ('', [(8, 0), (7, 5), (8, 0)], ['7.5', '8.0']),
        ('', [(8, 9)], ['8.6+PTX']),
        ('5.2 6.0', [(8, 0)], ['5.2', '6.0', '8.0']),
        ('3.0;8.0+PTX;Turing', [], ['8.0+PTX', 'Turing']),
    ],
    ids=['present', 'newer than the toolkit', 'missing from the list', 'older than the toolkit'],
)
def test_buildable_architectures_cover_installed_gpus(arch_list, gpus, expected, tmp_path, monkeypatch):
    monkeypatch.setenv('TORCH_CUDA_ARCH_LIST', arch_list)
    set_gpu_capabilities(monkeypatch, *gpus)
    assert toolkit.list_buildable_architectures(install_fake_toolkit(tmp_path / 'cuda', '11.7')) == expected


def test_target_architectures_require_arch_list_without_gpu(monkeypatch):
    set_gpu_capabilities(monkeypatch)
    with pytest.raises(BuildError, match='TORCH_CUDA_ARCH_LIST'):
        toolkit.list_target_architectures()
