"""Reproduces the paper's Table II and Figure 8 on Total-Text. Finished runs are reused after an interruption.

Usage: python benchmarks/ablations.py WORK_DIR [--seeds N] [--narrow-weights FILE]
"""

import argparse
import json
from pathlib import Path

import numpy as np
from mmengine import Config
from mmengine.runner import Runner

from nask.apis.weights import write_weights
from nask_core.io.atomic_write import write_json
from nask_core.zoo import get_config_directory

METRIC_KEYS = 'iou/hmean', 'iou75/hmean'
NARROW_CONFIG = get_config_directory() / 'nask' / 'nask_mobilenetv4_fast_totaltext.py'


def build_runner(config_path: Path, work_directory: Path, **options: object) -> Runner:
    """Return a mixed-precision runner for `config_path`, with `options` merged in, that writes to `work_directory`."""
    config = Config.fromfile(str(config_path))
    config.merge_from_dict({'work_dir': str(work_directory), 'log_level': 'WARNING', **options})
    config.optim_wrapper.type = 'AmpOptimWrapper'
    config.train_dataloader.update(num_workers=0)
    config.default_hooks.checkpoint.update(save_best=None, save_optimizer=False)
    return Runner.from_cfg(config)


def train_and_score(config_path: Path, seed: int, work_directory: Path) -> list[float]:
    """Return `METRIC_KEYS` in percent for `config_path` trained with `seed`, cached in `work_directory`."""
    scores_path = work_directory / f'{config_path.stem}_{seed}' / 'scores.json'
    if not scores_path.is_file():
        runner = build_runner(config_path, scores_path.parent, randomness={'seed': seed})
        runner.train()
        write_json(scores_path, runner.test())
    scores = json.loads(scores_path.read_bytes())
    return [100 * scores[key] for key in METRIC_KEYS]


def train_narrow_model(work_directory: Path) -> Path:
    """Return the weights of `NARROW_CONFIG` after its full schedule, cached in `work_directory`."""
    weights = work_directory / 'narrow.safetensors'
    if not weights.is_file():
        runner = build_runner(NARROW_CONFIG, work_directory / 'narrow', randomness={'seed': 0})
        write_weights(runner.train().cpu().state_dict(), weights)
    return weights


def main() -> None:
    """Print the table of variants, then the table of center-point counts."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('work_dir', type=Path)
    parser.add_argument('--seeds', type=int, default=2)
    parser.add_argument('--narrow-weights', type=Path, help=f'weights of {NARROW_CONFIG.name}; default: train them')
    arguments = parser.parse_args()

    config_paths = sorted(
        (get_config_directory() / 'nask' / 'ablations').glob('*.py'),
        key=lambda config_path: (config_path.stem != 'complete', config_path.stem),
    )
    runs = [
        [train_and_score(config_path, seed, arguments.work_dir) for config_path in config_paths]
        for seed in range(arguments.seeds)
    ]
    scores = np.array(runs)  # seed, config, key
    print('| Config | H | H at IoU 0.75 |\n|---|---|---|')
    for config_path, config_scores in zip(config_paths, scores.transpose(1, 2, 0), strict=True):
        cells = (f'{seeds.mean():.1f} ({", ".join(f"{value:.1f}" for value in seeds)})' for seeds in config_scores)
        print(f'| `{config_path.stem}` | {" | ".join(cells)} |')
    if arguments.seeds > 1:
        print('\nPooled standard deviation between seeds:', scores.var(0, ddof=1).mean(0) ** 0.5)

    weights = arguments.narrow_weights or train_narrow_model(arguments.work_dir)
    lines = ['\n| n | H | H at IoU 0.75 |\n|---|---|---|']
    for point_count in (2, 3, 4, 6, 8, 10, 16):
        options = {'load_from': str(weights), 'model.fox_head.postprocessor.num_points': point_count}
        result = build_runner(NARROW_CONFIG, arguments.work_dir / 'points', **options).test()
        lines.append(f'| {point_count} | {" | ".join(f"{100 * result[key]:.1f}" for key in METRIC_KEYS)} |')
    print(*lines, sep='\n')


if __name__ == '__main__':
    main()
