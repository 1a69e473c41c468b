import os
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from geoalign import build
from geoalign.__main__ import main
from geoalign.errors import BuildError


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv('GEOALIGN_CACHE', str(tmp_path / 'cache'))


@pytest.fixture
def compilations(monkeypatch):
    """Replace the compiler with a stub, and return the list of its calls."""
    calls = []

    def compile_slowly(device_type, build_directory, log_path):
        calls.append(device_type)
        time.sleep(0.2)
        (build_directory / 'kernel.so').write_text('library')
        return build_directory / 'kernel.so'

    monkeypatch.setattr(build, '_compile_kernel', compile_slowly)
    return calls


def test_geo_align_falls_back_and_warns_once_without_compiler():
    program = (
        'import torch, geoalign\n'
        'for _ in range(2):\n'
        '    print(geoalign.geo_align(torch.ones(1, 1, 8, 8), torch.tensor([[0., 16, 16, 8, 8, 0]])).mean().item())'
    )
    environment = {**os.environ, 'CC': 'no-such-compiler', 'CXX': 'no-such-compiler'}
    result = subprocess.run([sys.executable, '-c', program], env=environment, capture_output=True, text=True)
    assert result.stdout.split() == ['1.0', '1.0']
    assert result.stderr.count('using the slower PyTorch version') == 1


def test_build_kernel_caches_failure_until_retry(compilations, monkeypatch):
    def fail_compilation(device_type, build_directory, log_path):
        compilations.append('failed')
        raise BuildError('no compiler')

    with monkeypatch.context() as patch:
        patch.setattr(build, '_compile_kernel', fail_compilation)
        for _ in range(2):
            with pytest.raises(BuildError, match=r'no compiler\. To try again, run: python -m geoalign cpu$'):
                build.build_kernel('cpu')
    monkeypatch.setattr(sys, 'argv', ['geoalign', 'cpu'])
    main()
    assert build.build_kernel('cpu').read_text() == 'library'
    assert compilations == ['failed', 'cpu']


def test_build_kernel_finds_windows_library(monkeypatch):
    def compile_on_windows(command, cwd, **options):
        (cwd / 'kernel.pyd').write_text('library')
        return subprocess.CompletedProcess(command, 0)

    monkeypatch.setattr(subprocess, 'run', compile_on_windows)
    assert build.build_kernel('cpu').read_text() == 'library'


def test_load_kernel_rejects_unsupported_device():
    assert not build.load_kernel('mps')


def test_concurrent_builds_compile_once(compilations):
    with ThreadPoolExecutor(4) as pool:
        paths = set(pool.map(build.build_kernel, ['cpu'] * 4))
    assert compilations == ['cpu']
    assert [path.read_text() for path in paths] == ['library']


def test_killed_build_releases_lock(compilations):
    lock = build.get_library_path('cpu').with_suffix('.lock')
    lock.parent.mkdir()
    program = f'import filelock, os; lock = filelock.FileLock({str(lock)!r}); lock.acquire(); os.kill(os.getpid(), 9)'
    assert subprocess.run([sys.executable, '-c', program]).returncode == -9
    assert build.build_kernel('cpu').read_text() == 'library'


def test_library_path_depends_on_cpu_capability(monkeypatch):
    paths = set()
    for capability in ('AVX2', 'NO AVX'):
        monkeypatch.setattr(torch.__config__, 'show', lambda name=capability: f'CPU capability usage: {name}')
        paths.add(build.get_library_path('cpu'))
    assert len(paths) == 2


@pytest.mark.skipif(not (shutil.which('nvcc') and torch.version.cuda), reason='needs nvcc and a CUDA build of torch')
def test_cuda_kernel_compiles_and_registers(monkeypatch):
    monkeypatch.setenv('TORCH_CUDA_ARCH_LIST', '9.0')
    library = build.build_kernel('cuda')
    program = (
        f'import torch, geoalign; torch.ops.load_library({str(library)!r})\n'
        'for name in ("forward", "backward"):\n'
        '    assert torch._C._dispatch_has_kernel_for_dispatch_key(f"geoalign::{name}", "CUDA")'
    )
    subprocess.run([sys.executable, '-c', program], check=True)
