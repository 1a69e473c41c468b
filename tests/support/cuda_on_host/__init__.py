"""Build the CUDA kernel source as the CPU kernel. This requires a separate process."""

import re
import shutil
from pathlib import Path

from geoalign import build

REWRITES = {
    r'#include <(c10|ATen)/cuda/.*>': '#include "cuda_on_host.h"',
    r'(\w+)<<<(.*)>>>': r'on_host::launch_kernel(\1, \2)',
    r'TORCH_LIBRARY_IMPL\(geoalign, CUDA': 'TORCH_LIBRARY_IMPL(geoalign, CPU',
}


def install_host_kernel(directory):
    """Copy the package into the new `directory`, rewrite its CUDA source for the host, and load that kernel."""
    shutil.copytree(build.PACKAGE_DIRECTORY, directory)
    shutil.copy(Path(__file__).with_name('cuda_on_host.h'), directory / 'csrc')
    source = (directory / 'csrc' / build.SOURCES['cuda']).read_text()
    for pattern, replacement in REWRITES.items():
        source, count = re.subn(pattern, replacement, source)
        assert count, pattern
    (directory / 'csrc' / build.SOURCES['cpu']).write_text(source)
    build.PACKAGE_DIRECTORY = directory
    build.get_compiler_flags = lambda device_type: ['-O1', '-g0']
    assert build.load_kernel('cpu')
