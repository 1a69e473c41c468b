"""Times `nask detect`, `Detector` and `coo read` from a cold start, beside RapidOCR's detector."""

import argparse
import json
import shutil
import statistics
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from command_latency import link_images
from timing import measure_command

# It writes no results or visualizations, so it does less work than nask.
RAPIDOCR_SCRIPT = """
import pathlib, sys
from rapidocr import RapidOCR
engine = RapidOCR(params={'Global.log_level': 'error', 'Global.use_cls': False, 'Global.use_rec': False})
for path in pathlib.Path(sys.argv[1]).iterdir():
    engine(path)
"""
DETECTOR_SCRIPT = """
import sys
from nask_core import Detector
for outcome in Detector().stream(sys.argv[1]):
    pass
"""


def measure_commands(commands: Sequence[tuple], run_count: int, output_directory: Path) -> list[tuple[float, float]]:
    """Return the median seconds and peak megabytes of each of `commands`, which take `run_count` turns.

    `output_directory` is deleted after each run.
    """
    costs: list[list[tuple[float, float]]] = [[] for _ in commands]
    for _ in range(run_count):
        for command, command_costs in zip(commands, costs, strict=True):
            command_costs.append(measure_command(*command))
            shutil.rmtree(output_directory, ignore_errors=True)
    return [(statistics.median(seconds for seconds, _ in runs), max(peak for _, peak in runs)) for runs in costs]


def print_report(
    data_directory: Path, nask_environment: Path, rapidocr_environment: Path, temporary_directory: Path
) -> None:
    """Print the timings of `nask_environment` and `rapidocr_environment` on images from `data_directory`.

    Inputs and outputs go in `temporary_directory`.
    """
    entries = json.loads((data_directory / 'totaltext' / 'textdet_test.json').read_bytes())['data_list']
    photos, output_directory = (
        [data_directory / 'totaltext' / image['img_path'] for image in entries],
        temporary_directory / 'out',
    )
    print("| Photos | `nask detect` | `Detector` | RapidOCR's detector | Speedups |\n|---|---|---|---|---|")
    for count, run_count in ((1, 7), (100, 1)):
        directory = link_images(photos, temporary_directory / str(count), count)
        commands = [
            (nask_environment / 'bin' / 'nask', 'detect', directory, '--out', output_directory),
            (nask_environment / 'bin' / 'python', '-c', DETECTOR_SCRIPT, directory),
            (rapidocr_environment / 'bin' / 'python', '-c', RAPIDOCR_SCRIPT, directory),
        ]
        costs = measure_commands(commands, run_count, output_directory)
        cells = ' | '.join(f'{seconds:.2f} s, {megabytes:.0f} MB' for seconds, megabytes in costs)
        speedups = ' and '.join(f'{costs[-1][0] / seconds:.1f}x' for seconds, _ in costs[:-1])
        print(f'| {count} | {cells} | {speedups} |', flush=True)
    pages = json.loads((data_directory / 'manga' / 'textdet_val.json').read_bytes())['data_list']
    page = data_directory / 'manga' / next(page for page in pages if page['links'])['img_path']
    read_command = nask_environment / 'bin' / 'coo', 'read', page, '--out', output_directory
    ((seconds, megabytes),) = measure_commands([read_command], 5, output_directory)
    print(f'\n`coo read`, one page with a split word: {seconds:.2f} s, {megabytes:.0f} MB', flush=True)
    subprocess.run(['du', '-sm', nask_environment, rapidocr_environment], check=True)


if __name__ == '__main__':
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('data', type=Path, help='the directory that NASK_TEST_DATA names')
    parser.add_argument('nask_environment', type=Path, help='a virtual environment after: pip install .')
    parser.add_argument('rapidocr_environment', type=Path, help='another after: pip install rapidocr onnxruntime')
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        print_report(arguments.data, arguments.nask_environment, arguments.rapidocr_environment, Path(directory))
