"""A fake CUDA device: tensors report `cuda:0`, and the CPU computes them.

CUDA's autocast rules, GradScaler and mmengine's CUDA branches all run as they would on a GPU. cuDNN and NCCL do not.
It depends on torch's private hooks and cannot be undone, so run it in a separate process.
"""

import ctypes
import subprocess
import sys
import tempfile
from pathlib import Path


def install_fake_device():
    """Install the fake device. Call this before torch is imported."""
    assert 'torch' not in sys.modules
    with tempfile.TemporaryDirectory() as directory:
        library, source = Path(directory, 'driver.so'), Path(__file__).with_name('driver.c')
        subprocess.run(['cc', '-shared', '-fPIC', '-Wl,-soname,libcuda.so.1', source, '-o', library], check=True)
        driver = ctypes.CDLL(library, ctypes.RTLD_GLOBAL)

    import geoalign.build
    import geoalign.functional
    from fake_cuda import patches

    has_kernel = geoalign.build.load_kernel('cpu')
    geoalign.functional.load_kernel = lambda device_type: has_kernel
    patches.apply_patches()
    # Set this last: torch installs its no-op device guard only when it finds no device, and that guard reports eight.
    ctypes.c_int.in_dll(driver, 'device_count').value = 8
