"""Builds the CUDA kernel and runs the operator's checks on it. It needs only torch and the CUDA toolkit.

`benchmarks/geoalign_speed.py --device cuda` times the kernel.
"""

import argparse
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / 'custom_ops'))

import torch

from geoalign.build import load_kernel
from geoalign_checks import CASES, CHECKS, check_case

if __name__ == '__main__':
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('--device', default='cuda', choices=['cuda', 'cpu'], help='cpu checks the CPU kernel')
    device = parser.parse_args().device
    if device == 'cuda' and not torch.cuda.is_available():
        sys.exit('--device cuda requires a GPU, but torch.cuda.is_available() is False.')
    if not load_kernel(device):
        sys.exit(1)
    for case in CASES:
        check_case(device, *case)
    for check in CHECKS:
        check(device)
    print(f'{len(CASES) + len(CHECKS)} checks passed on {device}')
