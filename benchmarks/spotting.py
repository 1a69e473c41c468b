"""Evaluates word spotting on Total-Text, by `SceneReader` and by RapidOCR's pipeline. It needs the `read` extra."""

import argparse
import statistics
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
from rapidocr import RapidOCR

from nask_core import SceneReader
from nask_core.evaluation.protocols import aggregate_metrics, bootstrap_hmean_interval
from nask_core.evaluation.spotting import count_spotting_matches, read_lexicon, strip_punctuation
from nask_core.structures.regions import Regions
from scene_sets import Samples, read_photos, rotate_samples

SpotFunction = Callable[[np.ndarray], Regions]
ROW_NAMES = {
    'upright': '`nask read`',
    'rotated': 'The same, on photos that are sideways or upside down',
    'rapidocr': 'RapidOCR',
}


def build_nask_spotter(model: str | None) -> SpotFunction:
    """Return a function that spots words with `SceneReader` and the detector `model`."""
    reader = SceneReader(model)
    return lambda image: Regions((result := reader(image)).polygons, texts=result.texts)


def build_rapidocr_spotter() -> SpotFunction:
    """Return a function that spots words with RapidOCR. It detects lines, so its word boxes are enabled."""
    engine = RapidOCR(params={'Global.log_level': 'error', 'Global.return_word_box': True})

    def spot_words(image: np.ndarray) -> Regions:
        lines = getattr(engine(image), 'word_results', ())
        words = [word for line in lines for word in line if isinstance(word, tuple)]
        return Regions([box for *_, box in words], texts=[text for text, *_ in words])

    return spot_words


def evaluate_spotter(spot_words: SpotFunction, samples: Samples, lexicon: list[str]) -> str:
    """Return the H-mean and latency cells of `spot_words` on `samples`, without and with `lexicon`."""
    pairs, times, cells = [], [], []
    for image, ground_truth in samples:
        start = time.perf_counter()
        pairs.append((ground_truth, spot_words(image)))
        times.append(1000 * (time.perf_counter() - start))
    stripped_pairs = [
        (ground_truth, replace(predictions, texts=[strip_punctuation(text or '') for text in predictions.texts]))
        for ground_truth, predictions in pairs
    ]
    for region_pairs, words in ((pairs, None), (stripped_pairs, None), (pairs, lexicon)):
        counts = count_spotting_matches(region_pairs, lexicon=words)
        low, high = bootstrap_hmean_interval(counts)
        cells.append(f'{100 * aggregate_metrics(counts)["hmean"]:.1f} ({100 * low:.1f}-{100 * high:.1f})')
    return ' | '.join([*cells, f'{statistics.median(times):.0f}', f'{statistics.fmean(times[1:]):.0f}'])


if __name__ == '__main__':
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('labels', type=Path, help="Total-Text's textdet_test.json")
    parser.add_argument('lexicon', type=Path)
    parser.add_argument('--model', help="the detector; default: SceneReader's")
    parser.add_argument('--rows', nargs='+', choices=ROW_NAMES, default=list(ROW_NAMES))
    arguments = parser.parse_args()
    print('| Reader | None | None, without punctuation | Full | Median milliseconds | Mean |\n' + '|---' * 6 + '|')
    for row in arguments.rows:
        spotter = build_rapidocr_spotter() if row == 'rapidocr' else build_nask_spotter(arguments.model)
        quarter_turns = (1, 2, 3) if row == 'rotated' else (0,)
        samples = rotate_samples(read_photos(arguments.labels), quarter_turns)
        print(
            f'| {ROW_NAMES[row]} | {evaluate_spotter(spotter, samples, read_lexicon(arguments.lexicon))} |', flush=True
        )
