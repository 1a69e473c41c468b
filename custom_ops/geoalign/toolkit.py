"""Select the CUDA toolkit and the target GPU architectures."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import torch

from geoalign.errors import BuildError

DEFAULT_INSTALL_DIRECTORY = Path('/usr/local')
COMPUTE_CAPABILITY = re.compile(r'(\d+)\.(\d)')


def _run_nvcc(nvcc: str | Path, *arguments: str) -> str:
    return subprocess.run([nvcc, *arguments], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True).stdout


def find_toolkit() -> Path:
    """Return the root of the first toolkit with torch's major CUDA version.

    The search order is `CUDA_HOME` or `CUDA_PATH`, then `PATH`, then /usr/local.
    """
    if torch.version.cuda is None:
        raise BuildError('this torch was built without CUDA')
    cuda_home = os.environ.get('CUDA_HOME') or os.environ.get('CUDA_PATH')
    directories = [Path(cuda_home, 'bin')] if cuda_home else []
    directories += [*map(Path, os.get_exec_path()), *sorted(DEFAULT_INSTALL_DIRECTORY.glob('cuda*/bin'))]
    major = torch.version.cuda.partition('.')[0]
    for nvcc in filter(None, (shutil.which('nvcc', path=directory) for directory in directories)):
        if f'release {major}.' in _run_nvcc(nvcc, '--version'):
            # The nvcc on PATH may be a symlink or a wrapper script. A dry run prints the directory of the binary.
            match = re.search('_HERE_=(.+)', _run_nvcc(Path(nvcc).resolve(), '--dryrun', '-E', '-x', 'cu', os.devnull))
            return (Path(match[1].strip()) if match else Path(nvcc).resolve().parent).parent
    raise BuildError(f'torch needs the nvcc of CUDA {major}, and none was found: install it, or set CUDA_HOME')


def list_target_architectures() -> list[str]:
    """Return the architectures in `TORCH_CUDA_ARCH_LIST` and those of the installed GPUs, sorted."""
    architectures = set(os.environ.get('TORCH_CUDA_ARCH_LIST', '').replace(';', ' ').split())
    architectures |= {
        '{}.{}'.format(*torch.cuda.get_device_capability(index)) for index in range(torch.cuda.device_count())
    }
    if not architectures:
        raise BuildError('no GPU was found; set the target architectures, as in TORCH_CUDA_ARCH_LIST="8.0;9.0"')
    return sorted(architectures)


def list_buildable_architectures(toolkit: Path) -> list[str]:
    """Return the target architectures that the toolkit at the path `toolkit` supports.

    A GPU that is newer than the toolkit gets PTX, which its driver compiles. One that is too old is omitted.
    """
    supported = sorted(map(int, re.findall(r'compute_(\d+)', _run_nvcc(toolkit / 'bin' / 'nvcc', '--list-gpu-arch'))))
    buildable = set()
    for name in list_target_architectures():
        match = COMPUTE_CAPABILITY.match(name)
        if match is None or (number := int(''.join(match.groups()))) in supported:
            buildable.add(name)
        elif older := [capability for capability in supported if capability < number]:
            buildable.add(f'{older[-1] / 10}+PTX')
    if not buildable:
        raise BuildError(f'the toolkit in {toolkit} cannot build for {", ".join(list_target_architectures())}')
    return sorted(buildable)
