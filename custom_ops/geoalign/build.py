"""Compile the kernels against the installed torch on first use, and cache them."""

import functools
import hashlib
import logging
import os
import platform
import re
import subprocess
import sys
import tempfile
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path

import torch
from filelock import FileLock

from geoalign import toolkit
from geoalign.errors import BuildError

PACKAGE_DIRECTORY = Path(__file__).parent
SOURCES = {'cpu': 'geoalign_cpu.cpp', 'cuda': 'geoalign_cuda.cu'}

logger = logging.getLogger('geoalign')


def get_cache_directory() -> Path:
    """Return `$GEOALIGN_CACHE`, or `geoalign` in the user cache directory."""
    user_cache = Path(os.environ.get('XDG_CACHE_HOME') or Path.home() / '.cache')
    return Path(os.environ.get('GEOALIGN_CACHE') or user_cache / 'geoalign')


def get_compiler_flags(device_type: str) -> list[str]:
    """Return the compiler flags for `device_type` ('cpu' or 'cuda') on this machine."""
    if device_type == 'cuda':
        return ['-O3']
    if sys.platform == 'win32':
        return ['/O2', '/openmp:experimental']  # plain /openmp rejects `omp simd`
    # at::parallel_for is a header, and runs on one thread unless the caller is built with OpenMP.
    flags = ['-O3', '-g0', '-fopenmp' if sys.platform == 'linux' else '-fopenmp-simd']
    # Never -march=native: these flags are part of the cache key, and different CPUs may share a home directory.
    if re.search('CPU capability usage: AVX(2|512)', torch.__config__.show()):
        flags += ['-mavx2', '-mfma', '-mf16c']
    return flags


def get_library_path(device_type: str) -> Path:
    """Return the cache path of the `device_type` kernel. Its name hashes everything that the binary depends on."""
    cache_key = [torch.__version__, torch.version.git_version, sys.platform, platform.machine()]
    cache_key += get_compiler_flags(device_type)
    if device_type == 'cuda':
        cache_key += toolkit.list_target_architectures()
    digest = hashlib.sha256(' '.join(cache_key).encode())
    for source in sorted((PACKAGE_DIRECTORY / 'csrc').iterdir()):
        digest.update(source.read_bytes())
    return get_cache_directory() / f'{device_type}-{digest.hexdigest()[:16]}{EXTENSION_SUFFIXES[-1]}'


def build_kernel(device_type: str, retry: bool = False) -> Path:
    """Compile the `device_type` kernel unless it is cached, and return its path.

    A failure is cached too: it raises `BuildError` again without compiling, unless `retry` is true.
    """
    if device_type not in SOURCES:
        raise BuildError(f'there is no kernel for {device_type} devices')
    path = get_library_path(device_type)
    if path.exists():
        return path
    path.parent.mkdir(parents=True, exist_ok=True)
    failure_path = path.with_suffix('.failed')
    # The OS releases this lock when its process exits, and the library is renamed into place atomically.
    with FileLock(path.with_suffix('.lock')), tempfile.TemporaryDirectory(dir=path.parent) as build_directory:
        if not path.exists() and (retry or not failure_path.exists()):
            try:
                _compile_kernel(device_type, Path(build_directory).resolve(), path.with_suffix('.log')).replace(path)
                failure_path.unlink(missing_ok=True)
            except BuildError as error:
                failure_path.write_text(str(error), 'utf-8')
        if not path.exists():
            raise BuildError(f'{failure_path.read_text("utf-8")}. To try again, run: python -m geoalign {device_type}')
    return path


def _compile_kernel(device_type: str, build_directory: Path, log_path: Path) -> Path:
    source = PACKAGE_DIRECTORY / 'csrc' / SOURCES[device_type]
    command = [
        sys.executable,
        str(PACKAGE_DIRECTORY / 'compile_script.py'),
        str(source),
        *get_compiler_flags(device_type),
    ]
    environment = dict(os.environ)
    if device_type == 'cuda':
        cuda_home = toolkit.find_toolkit()
        environment.update(
            CUDA_HOME=str(cuda_home), TORCH_CUDA_ARCH_LIST=';'.join(toolkit.list_buildable_architectures(cuda_home))
        )
    result = subprocess.run(
        command, cwd=build_directory, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    )
    if result.returncode:
        log_path.write_bytes(result.stdout)
        raise BuildError(f'the {device_type} kernel did not compile, see {log_path}')
    return next(build_directory.glob('kernel.*'))


@functools.cache
def load_kernel(device_type: str) -> bool:
    """Load the native kernel for `device_type` and return whether that succeeded. A failure is logged once."""
    try:
        torch.ops.load_library(str(build_kernel(device_type)))
    except (BuildError, OSError) as error:
        logger.warning('geoalign: using the slower PyTorch version: %s', error)
        return False
    return True
