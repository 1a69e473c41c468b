"""Evaluates `SceneReader` and RapidOCR's pipeline on SROIE's scanned receipts. It needs the `read` extra."""

import argparse
import re
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import numpy as np

from nask_core import SceneReader
from nask_core.evaluation.protocols import MatchCounts, aggregate_metrics, bootstrap_hmean_interval
from nask_core.io.images import read_stored_pixels

ReadFunction = Callable[[np.ndarray], str]
AMOUNT_PATTERN = re.compile(r'-?\d[\d,]*\.\d\d')


def build_nask_reader() -> ReadFunction:
    """Return a function that transcribes an image with `SceneReader`."""
    reader = SceneReader()
    return lambda image: reader(image).text


def build_rapidocr_reader() -> ReadFunction:
    """Return a function that transcribes an image with RapidOCR."""
    from rapidocr import RapidOCR

    engine = RapidOCR(params={'Global.log_level': 'error'})
    return lambda image: '\n'.join(engine(image).txts or ())


def read_ground_truth_tokens(path: Path) -> Counter[str]:
    """Return the upper-case tokens in the label file at `path`, whose rows are eight coordinates and a text."""
    rows = [row for row in path.read_text(errors='replace').splitlines() if row.strip()]
    return Counter(token for row in rows for token in row.split(',', 8)[8].upper().split())


def evaluate_reader(read_image: ReadFunction, root: Path, numbers: range) -> str:
    """Return the table cells of `read_image` on the receipts with `numbers` under `root`."""
    token_counts, amount_matches, times = [], [], []
    for number in numbers:
        image = read_stored_pixels(root / 'img' / f'{number:03}.jpg')
        start = time.perf_counter(), time.process_time()
        actual = Counter(read_image(image).upper().split())
        times.append(np.subtract((time.perf_counter(), time.process_time()), start))
        expected = read_ground_truth_tokens(root / 'box' / f'{number:03}.csv')
        matches = expected & actual
        token_counts.append(MatchCounts(matches.total(), actual.total(), matches.total(), expected.total()))
        amount_matches += [(matches[token], expected[token]) for token in expected if AMOUNT_PATTERN.fullmatch(token)]
    low, high = bootstrap_hmean_interval(token_counts)
    exact_count, amount_count = np.sum(amount_matches, 0)
    cells = [
        f'{100 * aggregate_metrics(token_counts)["hmean"]:.1f} ({100 * low:.1f}-{100 * high:.1f})',
        f'{100 * exact_count / amount_count:.1f}% of {amount_count}',
        *(f'{seconds:.2f}' for seconds in np.mean(times[1:], 0)),
    ]
    return ' | '.join(cells)


if __name__ == '__main__':
    builders = {'nask': build_nask_reader, 'rapidocr': build_rapidocr_reader}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('root', type=Path, help='the directory that holds img/ and box/')
    parser.add_argument('--range', type=int, nargs=3, default=(200, 400, 4), metavar=('START', 'STOP', 'STEP'))
    parser.add_argument('--systems', nargs='+', choices=builders, default=list(builders))
    arguments = parser.parse_args()
    print('| System | Token F1 | Exact amounts | Seconds per receipt | CPU seconds |\n' + '|---' * 5 + '|')
    for name in arguments.systems:
        print(f'| {name} | {evaluate_reader(builders[name](), arguments.root, range(*arguments.range))} |', flush=True)
