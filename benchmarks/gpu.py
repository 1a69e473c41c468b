"""Checks and times the GeoAlign kernel, inference and training on a GPU, with synthetic data. Prints Markdown."""

import argparse
import sys
import tempfile
import time
import traceback
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import nask  # noqa: F401  (patches OpenMMLab before the next modules import it)

# isort: split
import torch
from mmengine.logging import MMLogger
from mmengine.registry import init_default_scope

import geoalign_speed
from geoalign.build import load_kernel
from gpu_inference import report_agreement, report_comic_agreement, report_throughput
from gpu_training import report_training
from gpu_workload import Workload
from nask.benchmark.tables import describe_hardware

REHEARSAL_SIZES = dict(
    photo_count=2,
    batch_size=2,
    crop_count=2,
    crop_side=64,
    run_count=1,
    pass_count=1,
    roi_counts=(2,),
    size_factor=0.15,
)


def report_kernel(workload: Workload) -> None:
    """Print the kernel's error and speed against composed PyTorch for `workload`."""
    geoalign_speed.print_report(workload.device, runs=workload.run_count, roi_counts=workload.roi_counts)


# Throughput precedes the other inference sections, which would warm up its first pass.
SECTIONS: dict[str, Callable[[Workload], None]] = {
    'kernel': report_kernel,
    'throughput': report_throughput,
    'agreement': report_agreement,
    'training': report_training,
    'comics': report_comic_agreement,
}


def run_sections(names: Sequence[str], workload: Workload) -> list[str]:
    """Print the sections `names` for `workload`, and return the names of those that failed."""
    failed_names = []
    for name in names:
        print(f'\n## {name.capitalize()}\n')
        start = time.perf_counter()
        try:
            SECTIONS[name](workload)
        except Exception:  # the remaining sections are still of use
            print(f'\nFAILED:\n{traceback.format_exc()}')
            failed_names.append(name)
        print(f'\n({time.perf_counter() - start:.0f} s)')
    return failed_names


def main(argv: Sequence[str] | None = None) -> int:
    """Run the benchmark with the arguments `argv`, and return the exit status."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('--sections', nargs='+', choices=SECTIONS, default=list(SECTIONS))
    parser.add_argument('--device', choices=('cuda', 'cpu'), default='cuda')
    parser.add_argument('--rehearse', action='store_true', help='use tiny sizes, whose times mean nothing')
    arguments = parser.parse_args(argv)
    if arguments.device == 'cuda' and not torch.cuda.is_available():
        parser.error('torch finds no GPU; --device cpu --rehearse checks the benchmark without one')
    cuda_version = f', CUDA {torch.version.cuda}' if arguments.device == 'cuda' else ''
    print(f'# {describe_hardware(arguments.device)}{cuda_version}')
    if arguments.rehearse:
        print('\nThis is a rehearsal at tiny sizes: its times mean nothing.')
    init_default_scope('mmocr')
    with tempfile.TemporaryDirectory() as directory:
        workload = Workload(arguments.device, Path(directory), **REHEARSAL_SIZES if arguments.rehearse else {})
        with ThreadPoolExecutor() as pool:  # each kernel takes up to a minute to compile, the first time
            pool.map(load_kernel, {'cpu', arguments.device})
        failed_names = run_sections(arguments.sections, workload)
    print(f'\nFailed: {", ".join(failed_names)}' if failed_names else '\nAll checks passed.')
    return 1 if failed_names else 0


if __name__ == '__main__':
    sys.stdout.reconfigure(line_buffering=True)
    MMLogger.get_current_instance().setLevel('ERROR')
    sys.exit(main())
