"""Trains and evaluates the linkers on COO: coo-linker by seed or by fold, or the paper's Table 4."""

import argparse
import random
import time
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from mmengine import Config
from mmengine.runner import Runner

from coo.datasets import COOLinkDataset, RandomTextErrors
from coo.datasets.transforms.linking import split_spread
from coo.linking import BaseLinker, DistanceLinker
from nask.benchmark.tables import describe_hardware
from nask_core.evaluation.links import aggregate_link_metrics, count_links
from nask_core.structures.page import LinkResult, Page
from nask_core.zoo import get_config_directory

FOLD_COUNT = 5
TABLE_4_OPTIONS: dict[str, dict] = {
    'M4C-COO': {},
    'with 11,640 words': {'model.words': 11_635},
    'fastText alone': {'model.box': False, 'model.features.phoc': None},
    'fastText and PHOC': {'model.box': False},
}


def train_linker(name: str, data_root: Path, work_directory: Path, config_options: dict) -> BaseLinker:
    """Return the linker of the config `name` with `config_options`, trained on `data_root` in `work_directory`."""
    config = Config.fromfile(str(get_config_directory() / 'coo' / name))
    config.merge_from_dict({'train_dataloader.dataset.data_root': str(data_root), **config_options})
    config.update(
        work_dir=str(work_directory), log_level='ERROR', val_dataloader=None, val_cfg=None, val_evaluator=None
    )
    config.default_hooks.checkpoint.interval = config.train_cfg.max_epochs
    start = time.perf_counter()
    model = Runner.from_cfg(config).train().eval()
    print(f'({work_directory.name} trained in {time.perf_counter() - start:.0f} s)', flush=True)
    return model


@torch.no_grad()
def predict_links(model: BaseLinker, pages: list[Page]) -> list[LinkResult]:
    """Return the links that `model` predicts for each of `pages`."""
    return [result for start in range(0, len(pages), 128) for result in model(pages[start : start + 128])]


def compute_link_metrics(results: list[LinkResult], **options: bool) -> np.ndarray:
    """Return the precision, recall and H-mean of `results` in percent. `options` go to `count_links`."""
    counts = [count_links(result.page.links, result.links, **options) for result in results]
    return 100 * np.array(list(aggregate_link_metrics(counts).values()))


def print_row(name: str, *groups: Iterable[float]) -> None:
    """Print the table row `name`, with one cell for each of `groups`."""
    print(f'| {name} |', ' | '.join(' / '.join(f'{value:.1f}' for value in group) for group in groups), '|', flush=True)


def build_test_conditions(pages: list[Page]) -> dict[str, list[Page]]:
    """Return `pages` and their perturbed versions, by condition name."""
    random.seed(0)
    add_text_errors = RandomTextErrors(rate=0.1)

    def perturb_geometry(page: Page) -> Page:
        scale = random.uniform(0.3, 3)
        return replace(page, polygons=tuple(np.roll(ring, random.randrange(9), 0) * scale for ring in page.polygons))

    return {
        'as labelled': pages,
        'rescaled, other first vertex': [perturb_geometry(page) for page in pages],
        'single pages': [half for page in pages for half in split_spread(page)],
        '10% of characters wrong (5 draws)': [add_text_errors({'page': page})['page'] for page in pages * 5],
    }


def print_seed_table(data_root: Path, work_directory: Path) -> None:
    """Print the test metrics of three seeds, trained on `data_root` in `work_directory`."""
    tests = build_test_conditions(COOLinkDataset(str(data_root), 'test').pages)
    models = [
        train_linker('linker_pairs_coo.py', data_root, work_directory / f'seed{seed}', {'randomness.seed': seed})
        for seed in range(3)
    ]
    print('| Test | Mean P / R / H | H of each seed |')
    for name, pages in tests.items():
        table = np.array([compute_link_metrics(predict_links(model, pages)) for model in models])
        print_row(name, table.mean(0), table[:, 2])


def print_fold_table(data_root: Path, work_directory: Path) -> None:
    """Print the cross-validation metrics over the books in `data_root`, trained in `work_directory`."""
    results: dict[str, list[list[LinkResult]]] = {}
    for fold in range(FOLD_COUNT):
        fold_options: dict = {'split': ['train', 'val'], 'fold': (fold, FOLD_COUNT)}
        model = train_linker(
            'linker_pairs_coo.py',
            data_root,
            work_directory / f'fold{fold}',
            {'train_dataloader.dataset': {'data_root': str(data_root), **fold_options}},
        )
        for name, pages in build_test_conditions(
            COOLinkDataset(str(data_root), holdout='only', **fold_options).pages
        ).items():
            results.setdefault(name, []).append(predict_links(model, pages))
    print('| Held-out books | Pooled P / R / H | H of each fold |')
    for name, folds in results.items():
        print_row(
            name,
            compute_link_metrics([result for fold in folds for result in fold]),
            [compute_link_metrics(fold)[2] for fold in folds],
        )


def print_table_4(data_root: Path, work_directory: Path) -> None:
    """Print the paper's Table 4 for `data_root`, with M4C-COO trained in `work_directory`."""
    pages = COOLinkDataset(str(data_root), 'test').pages
    distance_linker = DistanceLinker()
    distance_linker.fit(COOLinkDataset(str(data_root), 'train').pages)
    print("| Test | P / R / H | With the authors' counting |")
    results = predict_links(distance_linker, pages)
    print_row(
        'Distance rule', compute_link_metrics(results), compute_link_metrics(results, count_repeats=True, ordered=False)
    )
    for row, (name, config_options) in enumerate(TABLE_4_OPTIONS.items()):
        results = predict_links(
            train_linker('m4c_narrow_coo.py', data_root, work_directory / f'row{row}', config_options), pages
        )
        print_row(name, compute_link_metrics(results), compute_link_metrics(results, count_repeats=True))


if __name__ == '__main__':
    tables = {'seeds': print_seed_table, 'folds': print_fold_table, 'table4': print_table_4}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('table', choices=tables)
    parser.add_argument('coo', type=Path, help="COO's directory")
    parser.add_argument('--work-dir', type=Path, default=Path('work_dirs/link_accuracy'))
    arguments = parser.parse_args()
    print(describe_hardware())
    tables[arguments.table](arguments.coo, arguments.work_dir)
