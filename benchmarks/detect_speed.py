"""Times the pretrained detectors beside DBNet and RapidOCR's, and how latency grows with pixels and regions.

It needs the `read` extra.
"""

import argparse
import json
import statistics
import tempfile
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from PIL import Image
from rapidocr import RapidOCR

from nask import NASKInferencer
from nask.apis.acceleration import optimize_for_inference
from nask.benchmark.tables import describe_hardware
from nask_core import Detector, zoo
from nask_core.synth.screenshots import render_screenshots
from timing import format_times, measure_each_input, measure_milliseconds

# isort: split
from mmocr.apis import TextDetInferencer  # after nask, whose compatibility patches it needs

DetectFunction = Callable[[str], object]  # of an image's path


def build_untrained_dbnet(config_name: str, is_tuned: bool) -> DetectFunction:
    """Return MMOCR's inferencer for `config_name` in float32, with NASK's memory layout if `is_tuned`.

    The weights do not affect the network's time. The postprocessor gets an empty map, which favors DBNet.
    """
    with warnings.catch_warnings():
        warnings.simplefilter('ignore')  # about the missing weights
        inferencer: Any = TextDetInferencer(str(zoo.config_files()[config_name]), device='cpu')
    if is_tuned:
        inferencer.model = optimize_for_inference(inferencer.model, torch.device('cpu'), torch.float32)
    postprocessor = inferencer.model.det_head.postprocessor
    decode_map = postprocessor.get_text_instances
    postprocessor.get_text_instances = lambda probability, sample: decode_map(torch.zeros_like(probability), sample)
    return partial(inferencer, progress_bar=False)


def iterate_detectors() -> Iterator[tuple[str, DetectFunction]]:
    """Yield the name and the function of each detector. The first is the baseline."""
    yield "DBNet-R18 at MMOCR's defaults", build_untrained_dbnet('dbnet_resnet18_totaltext_mmocr_size', False)
    yield 'DBNet-R18, tuned, float32', build_untrained_dbnet('dbnet_resnet18_totaltext', True)
    rapidocr_options = {'Global.log_level': 'error', 'Global.use_cls': False, 'Global.use_rec': False}
    yield "RapidOCR's detector", RapidOCR(params=rapidocr_options)
    yield '`nask-fast`, `Detector`', Detector()
    for name, dtype in ('`NASKInferencer`', None), ('`NASKInferencer` on torch, float32', torch.float32):
        yield f'`nask-fast`, {name}', partial(NASKInferencer(device='cpu', dtype=dtype), progress_bar=False)
    yield '`nask-base`, `Detector`', Detector('nask-base')


def write_word_grid(word_count: int, path: Path) -> Path:
    """Write an image with `word_count` words to `path`, and return `path`."""
    page = np.full((640, 3200, 3), 255, np.uint8)
    for index in range(word_count):
        cv2.putText(
            page, 'WORD', (20 + index % 34 * 92, 30 + index // 34 * 40), cv2.FONT_HERSHEY_SIMPLEX, 0.7, (0, 0, 0), 2
        )
    cv2.imwrite(str(path), page)
    return path


def write_resized_copies(photo: Path, directory: Path) -> dict[str, Path]:
    """Write images of several sizes, tiled from `photo`, to `directory`. Return their paths by size."""
    copies = {}
    for width, height in ((320, 240), (4032, 3024), (800, 1200), (800, 12_000), (800, 20_000)):
        path = copies[f'{width} x {height}'] = directory / f'{width}x{height}.jpg'
        canvas, tile = Image.new('RGB', (width, height)), Image.open(photo).resize((width, width * 3 // 4))
        for top in range(0, height, tile.height):
            canvas.paste(tile, (0, top))
        canvas.save(path, quality=90)
    return copies


def print_detector_table(photos: list[Path]) -> None:
    """Print each detector's latency from file to polygons on `photos`."""
    print(f'| Detector | Milliseconds, on {len(photos)} photos | Speedup |\n|---|---|---|')
    medians = []
    for name, detect in iterate_detectors():
        times = measure_each_input(detect, list(map(str, photos)))
        medians.append(statistics.median(times))
        print(f'| {name} | {format_times(times)} | {medians[0] / medians[-1]:.1f}x |', flush=True)


def print_scaling_table(photo: Path, temporary_directory: Path) -> None:
    """Print the latency of `Detector` on copies of `photo` and on synthetic text, written to `temporary_directory`."""
    paths = write_resized_copies(photo, temporary_directory)
    for word_count in (0, 50, 500):
        paths[f'3200 x 640, with {word_count} words'] = write_word_grid(
            word_count, temporary_directory / f'{word_count}.jpg'
        )
    paths['1920 x 1080, full of 12-pixel text'] = screen_path = temporary_directory / 'screen.png'
    cv2.imwrite(str(screen_path), next(render_screenshots((1920, 1080), 12, 'specialnames'))[0])
    detector = Detector()
    print('| Input | Regions | Milliseconds |\n|---|---|---|')
    for name, path in paths.items():
        region_count = len(detector(path).scores)  # also the warm-up
        times = measure_milliseconds(partial(detector, path), 3, warm_up_count=0)
        print(f'| {name} | {region_count} | {format_times(times)} |', flush=True)


if __name__ == '__main__':
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('totaltext', type=Path, help="Total-Text's directory, in MMOCR's layout")
    totaltext = parser.parse_args().totaltext
    entries = json.loads((totaltext / 'textdet_test.json').read_bytes())['data_list']
    photos = [totaltext / entry['img_path'] for entry in entries]
    print(f'{describe_hardware()}\n')
    print_detector_table(photos[::20])
    print()
    with tempfile.TemporaryDirectory() as directory:
        print_scaling_table(photos[0], Path(directory))
