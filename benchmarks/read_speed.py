"""Times `ComicReader` and `COOInferencer` from file to words, and their recognizer beside the paper's TRBA."""

import argparse
import statistics
import tempfile
from pathlib import Path

import cv2
import numpy as np
import torch
from mmengine import Config
from mmocr.registry import MODELS

from coo import COOInferencer
from coo.apis.backends import TorchRecognitionBackend
from coo.datasets.pages import read_labeled_pages
from nask.apis.acceleration import select_fastest_dtype
from nask.benchmark.tables import describe_hardware
from nask_core import ComicReader
from nask_core.comics.recognition.regions import recognize_regions
from nask_core.io.images import read_stored_pixels
from nask_core.zoo import get_config_directory
from timing import format_times, measure_each_input, measure_milliseconds

CPU = torch.device('cpu')


def build_single_step_trba(temporary_directory: Path) -> TorchRecognitionBackend:
    """Return Table 3's best model, untrained, with its weights in `temporary_directory`.

    It ends every text at the first step, so its time is a lower bound for a trained one.
    """
    config = get_config_directory() / 'coo' / 'trba' / 'row8_2d_100.py'
    model = MODELS.build(Config.fromfile(str(config)).model)
    model.decoder.classifier.bias.data[model.decoder.dictionary.end_idx] = 1000
    torch.save(model.state_dict(), temporary_directory / 'trba.pth')
    return TorchRecognitionBackend(config, temporary_directory / 'trba.pth', 'cpu', select_fastest_dtype(CPU))


def print_report(annotation_path: Path, temporary_directory: Path) -> None:
    """Print the timing table for the pages in `annotation_path`, with derived files in `temporary_directory`."""
    pages = read_labeled_pages(annotation_path)
    paths = [page.path for page in pages]
    comic_reader = ComicReader()
    print(f'{describe_hardware()}\n\n| Interface | Input | Milliseconds |\n|---|---|---|')
    for name, interface in (('`ComicReader`', comic_reader), ('`COOInferencer`', COOInferencer(device='cpu'))):
        times = measure_each_input(interface, paths[::3])
        print(
            f'| {name} | every third page ({1000 / statistics.fmean(times):.1f} per second) | {format_times(times)} |'
        )

    images = [cv2.resize(read_stored_pixels(path), (826, 1170)) for path in paths[:17]]
    layouts = {
        'a panel of 380 x 300': images[1][:300, :380],
        'a spread': np.hstack(images[:2]),
        'a page at 4130 x 5850': cv2.resize(images[1], None, fx=5, fy=5),
        'a sheet of six pages': np.vstack([np.hstack(images[:3]), np.hstack(images[3:6])]),
        'a strip of 17 pages': np.vstack(images[:17]),
    }
    for name, image in layouts.items():
        cv2.imwrite(str(temporary_directory / 'other.jpg'), image)
        times = measure_milliseconds(lambda: comic_reader(temporary_directory / 'other.jpg'), 2, warm_up_count=0)
        print(f'| `ComicReader` | {name} | {format_times(times)} |')

    labeled_pages = [page for page in pages if page.effects.polygons][::5]
    batches = [(read_stored_pixels(page.path), page.effects.polygons) for page in labeled_pages]
    for name, backend in (
        ('`coo-reader`', comic_reader.pipeline.recognition_backend),
        ('TRBA', build_single_step_trba(temporary_directory)),
    ):
        page_times = measure_each_input(lambda batch, backend=backend: recognize_regions(backend, *batch), batches)
        times = [time / len(polygons) for time, (_, polygons) in zip(page_times, batches, strict=True)]
        print(f'| {name} | a crop, with a page of ground-truth regions as the batch | {format_times(times)} |')


if __name__ == '__main__':
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('labels', type=Path, help="pages in MMOCR's JSON")
    with tempfile.TemporaryDirectory() as directory:
        print_report(parser.parse_args().labels, Path(directory))
