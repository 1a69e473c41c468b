"""Measures the throughput of coo-linker, and of M4C-COO at the paper's size, in pages per second."""

import argparse
import statistics
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import torch
from mmengine import Config
from mmocr.registry import MODELS

from coo import LinkInferencer
from coo.datasets import COOLinkDataset
from coo.linking.m4c.tokenizer import DELIMITER, END
from nask.benchmark.tables import describe_hardware
from nask_core.zoo import LINKING, get_config_directory, resolve_onnx_path
from timing import format_times, measure_each_input, measure_milliseconds


def build_untrained_m4c(data_root: Path, temporary_directory: Path, token_id: int) -> LinkInferencer:
    """Return an M4C-COO of the paper's size, without appearance or fastText features, that always outputs `token_id`.

    Its vocabulary comes from `data_root`, and its files go in `temporary_directory`.
    """
    config = Config.fromfile(str(get_config_directory() / 'coo' / 'm4c_768_12k_coo.py'))
    config.model.features.appearance = config.model.features.fasttext = None  # gensim lacks Python 3.14
    config.test_dataloader.dataset.pipeline = [{'type': 'PackLinkInputs'}]
    model = MODELS.build(config.model)
    model.fit(COOLinkDataset(str(data_root), 'val').pages)
    model.classifier.bias.data[token_id] = 1000
    config.dump(str(temporary_directory / 'm4c.py'))
    torch.save(model.state_dict(), temporary_directory / 'm4c.pth')
    return LinkInferencer(temporary_directory / 'm4c.py', temporary_directory / 'm4c.pth')


def print_report(data_root: Path, temporary_directory: Path) -> None:
    """Print the timing table for the test pages in `data_root`, with model files in `temporary_directory`."""
    pages = COOLinkDataset(str(data_root), 'test').pages
    records: list[dict] = [
        {
            'det_polygons': [polygon.ravel().tolist() for polygon in page.polygons],
            'rec_texts': page.texts,
            'width': 1654,
            'height': 1170,
        }
        for page in pages
    ]
    linker, sample = LinkInferencer(), records[::10]
    print(f'{describe_hardware()}, float32\n')
    print('| Model, loaded | Input | Milliseconds | Pages per second |\n|---|---|---|---|')
    for name, inferencer, run_count in (
        ('coo-linker on ONNX Runtime', LinkInferencer(resolve_onnx_path(None, LINKING)), 3),
        ('coo-linker', linker, 3),
        ('M4C-COO, one step', build_untrained_m4c(data_root, temporary_directory, END), 3),
        ('M4C-COO, 12 steps', build_untrained_m4c(data_root, temporary_directory, DELIMITER), 1),
    ):
        inferencer(sample[:2])
        times = measure_milliseconds(partial(inferencer, sample), run_count, warm_up_count=0)
        rate = 1000 * len(sample) / statistics.median(times)
        print(f'| {name} | {len(sample)} test pages | {format_times(times)} | {rate:.0f} |')

    print('\n| `coo-linker`, one page per call | Milliseconds |\n|---|---|')
    print(f'| Each of those pages | {format_times(measure_each_input(linker, sample))} |')
    regions = [region for record in records for region in zip(record['det_polygons'], record['rec_texts'], strict=True)]
    for count in (1000, 3000):
        polygons = [np.add(polygon, 2000 * (index // 10)) for index, (polygon, _) in enumerate(regions[:count])]
        crowded_page = {'det_polygons': polygons, 'rec_texts': [text for _, text in regions[:count]]}
        times = measure_milliseconds(partial(linker, crowded_page), 3, warm_up_count=0)
        print(f'| A page of {count} regions | {format_times(times)} |')


if __name__ == '__main__':
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('coo', type=Path, help="COO's directory")
    with tempfile.TemporaryDirectory() as directory:
        print_report(parser.parse_args().coo, Path(directory))
