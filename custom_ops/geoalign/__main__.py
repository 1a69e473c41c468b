"""`python -m geoalign [cpu] [cuda]` builds the kernels ahead of their first use, or after a failed build."""

import argparse
import sys

import torch

from geoalign.build import build_kernel
from geoalign.errors import BuildError


def main() -> None:
    """Build the kernel for each device type on the command line, and print its path."""
    parser = argparse.ArgumentParser(prog='python -m geoalign', description='Build and cache the GeoAlign kernels.')
    parser.add_argument('devices', nargs='*', metavar='cpu|cuda', help='default: those that this machine has')
    devices = parser.parse_args().devices or (['cpu', 'cuda'] if torch.cuda.is_available() else ['cpu'])
    try:
        for device in devices:
            print(build_kernel(device, retry=True))
    except (BuildError, OSError) as error:
        sys.exit(f'geoalign: {error}')


if __name__ == '__main__':
    main()
