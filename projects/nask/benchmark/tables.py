"""Formats the cells of the benchmark's tables, and one dataset's report as Markdown."""

import platform
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import torch

from nask.benchmark.detectors import STAGES
from nask_core.evaluation.breakdown import CURVATURE_BINS, SIZE_BINS

DetectorMetrics = dict[str, Any]
PROTOCOL_TITLES = {'iou': 'IoU 0.5', 'deteval': 'DetEval', 'tiou': 'TIoU', 'iou75': 'IoU 0.75'}


def describe_hardware(device: str = 'cpu') -> str:
    """Return the names of the CPU and of any CUDA `device`, with torch's thread count and version."""
    name, cpuinfo_path = platform.processor(), Path('/proc/cpuinfo')
    if cpuinfo_path.exists() and (model := re.search(r'^model name\s*: (.*)', cpuinfo_path.read_text(), re.MULTILINE)):
        name = model[1]
    gpu = f'{torch.cuda.get_device_name(device)}, ' if device.startswith('cuda') else ''
    return f'{gpu}{name}, {torch.get_num_threads()} threads, torch {torch.__version__}'


def format_quartiles(quartiles: Sequence[float]) -> str:
    """Return the three `quartiles` as "median (lower-upper)"."""
    low, median, high = quartiles
    digits = 0 if median >= 100 else 1 if median >= 1 else 2
    return f'{median:.{digits}f} ({low:.{digits}f}-{high:.{digits}f})'


def escape_markdown(text: str) -> str:
    """Return `text` on one line, with Markdown's special characters escaped."""
    return re.sub(r'[\\|<>&*`\[\]]', r'\\\g<0>', ' '.join(text.split()))


def format_score_cells(scores: dict[str, Any], separator: str = ' ± ') -> list[str]:
    """Return the precision, recall and hmean of `scores` in percent, each with any deviation after `separator`."""
    return [
        separator.join(f'{100 * values[key]:.1f}' for values in (scores, scores['std']) if values)
        for key in ('precision', 'recall', 'hmean')
    ]


def format_difference(scores: dict[str, Any]) -> str:
    """Return the `difference` in `scores` and its interval in percentage points, or '-' for the first row."""
    if (difference := scores['difference']) is None:
        return '-'
    return '{:+.1f} [{:+.1f}, {:+.1f}]'.format(
        *(100 * value for value in (difference['hmean'], *difference['interval']))
    )


def format_input_size(row: DetectorMetrics, separator: str = ' x ') -> str:
    """Return the input width and height of `row` joined by `separator`, or '-' if they are unknown."""
    return separator.join(map(str, row['input_size'] or '-'))


def format_complexity_cells(row: DetectorMetrics) -> list[str]:
    """Return the frames per second, the millions of parameters and the GFLOPs of `row`."""
    return [
        f'{row["fps"]:.{1 if row["fps"] >= 1 else 2}f}',
        f'{row["parameters"] / 1e6:.1f}',
        '-' if row['flops'] is None else f'{row["flops"] / 1e9:.1f}',
    ]


def _format_table(headers: Iterable[str], rows: Iterable[tuple[DetectorMetrics, Sequence[str]]]) -> str:
    """Return a Markdown table of `rows`, each a detector and its cells under `headers`."""
    lines = [['Detector', *headers], *([escape_markdown(row['name']), *cells] for row, cells in rows)]
    lines.insert(1, ['---'] * len(lines[0]))
    return ''.join(f'| {" | ".join(line)} |\n' for line in lines)


def _format_accuracy_cells(row: DetectorMetrics, protocol: str) -> list[str]:
    scores = row['scores'][protocol]
    interval = '-'.join(f'{100 * value:.1f}' for value in scores['interval'])
    return [protocol, *format_score_cells(scores), interval, format_difference(scores)]


def _format_recall_cells(row: DetectorMetrics) -> list[str]:
    return [f'{100 * match_count / count:.1f}' if count else '-' for match_count, count in row['recall'].values()]


def _format_cost_cells(row: DetectorMetrics) -> list[str]:
    memory = '-' if row['peak_bytes'] is None else f'{row["peak_bytes"] / 1e6:.0f} MB'
    return [row['setting'], format_input_size(row), *format_complexity_cells(row), memory]


def _format_latency_cells(row: DetectorMetrics) -> list[str]:
    return [*map(format_quartiles, row['milliseconds'].values()), f'{100 * row["share_outside_networks"]:.0f}%']


def _format_checkpoint_cells(row: DetectorMetrics, seed: dict[str, Any]) -> list[str]:
    threshold = f'{seed["threshold"]:.2f} ({row["threshold_from"]})'
    hmean = f'{100 * seed["scores"]["iou"]["hmean"]:.1f}'
    return [escape_markdown(Path(seed['weights']).name), seed['sha256'][:12], threshold, hmean]


def to_markdown(report: dict[str, Any]) -> str:
    """Return the tables of `report`, the content of report.json, as a Markdown page."""
    rows = report['detectors']
    recall_headers = (f'{category.capitalize()} ({count})' for category, (_, count) in rows[0]['recall'].items())
    return '\n'.join(
        [
            f'# {escape_markdown(report["data"])}\n\n{report["images"]} images. {report["hardware"]}.\n',
            '## Accuracy\n\nIn percent; for several seeds, the mean ± the standard deviation. '
            'The intervals are 95% bootstrap intervals over images, paired for the difference.\n',
            _format_table(
                ['Protocol', 'P', 'R', 'H', 'Interval of H', 'H minus the first row'],
                ((row, _format_accuracy_cells(row, protocol)) for protocol in PROTOCOL_TITLES for row in rows),
            ),
            f'## Recall\n\nMedium text is {SIZE_BINS["medium"]} to {SIZE_BINS["large"]} pixels high. '
            f'The center line of bent text deviates {CURVATURE_BINS["bent"]} to {CURVATURE_BINS["curved"]} '
            'heights from straight.\n',
            _format_table(recall_headers, ((row, _format_recall_cells(row)) for row in rows)),
            '## Cost\n\nThe input size is the median. FLOPs are multiply-adds, and include any second stage.\n',
            _format_table(
                ['Run as', 'Input', 'FPS', 'Parameters (M)', 'GFLOPs', 'Peak tensors'],
                ((row, _format_cost_cells(row)) for row in rows),
            ),
            *(
                escape_markdown(f'The FLOPs of {row["name"]} cannot be counted: {row["flops_error"]}') + '\n'
                for row in rows
                if 'flops_error' in row
            ),
            '## Latency\n\nMilliseconds from file to polygons, as the median and quartiles over images.\n',
            _format_table(
                ['Total', *map(str.capitalize, STAGES), 'Outside the networks'],
                ((row, _format_latency_cells(row)) for row in rows),
            ),
            '## Checkpoints\n',
            _format_table(
                ['File', 'SHA-256', 'Threshold', 'H, iou'],
                ((row, _format_checkpoint_cells(row, seed)) for row in rows for seed in row['seeds']),
            ),
        ]
    )
