"""Draws the plot of accuracy against speed, and each detector's worst images."""

import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter, ScalarFormatter

from nask.benchmark.datasets import BenchmarkSample
from nask.benchmark.measurement import DetectorRun
from nask_core.evaluation.comparison import Comparison
from nask_core.evaluation.protocols import match_pairs, select_valid_detections
from nask_core.io import images
from nask_core.io.atomic_write import encode_jpeg, write_atomically
from nask_core.visualization.polygons import draw_polygons

WORST_IMAGE_COUNT = 6
TRUE_POSITIVE_COLOR, FALSE_POSITIVE_COLOR, FALSE_NEGATIVE_COLOR = (80, 255, 0), (60, 60, 255), (255, 190, 0)  # BGR
MARKERS = 'osD^vPX*'


def write_plot(path: Path, report: dict[str, Any]) -> None:
    """Write the H-mean against the latency of each detector in `report` to `path`, as a PNG."""
    figure = Figure(figsize=(8.5, 4.2), dpi=130, layout='constrained')
    axes = figure.subplots()
    handles = []
    for index, row in enumerate(report['detectors']):
        quartiles, score = row['milliseconds']['total'], row['scores']['iou']
        x, y = quartiles[1], 100 * score['hmean']
        error_bars = {
            'xerr': np.diff(quartiles)[:, None],
            'yerr': np.abs(100 * np.array(score['interval']) - y)[:, None],
        }
        handles.append(axes.errorbar(x, y, **error_bars, fmt=MARKERS[index % len(MARKERS)], capsize=2, elinewidth=0.8))
    axes.set(
        xscale='log',
        xlabel='Milliseconds from file to polygons (median and quartiles)',
        ylabel='H at IoU 0.5 (95% interval)',
    )
    axes.xaxis.set(
        major_locator=LogLocator(subs=(1, 2, 3, 5)), major_formatter=ScalarFormatter(), minor_formatter=NullFormatter()
    )
    axes.set_title(f'{report["data"]}, {report["images"]} images\n{report["hardware"]}', fontsize=9, parse_math=False)
    axes.grid(alpha=0.3)
    # The space keeps matplotlib from hiding a name that starts with an underscore.
    names = [f' {row["name"]}' for row in report['detectors']]
    for text in axes.legend(handles, names, loc='upper left', bbox_to_anchor=(1, 1), frameon=False).get_texts():
        text.set_parse_math(False)
    buffer = io.BytesIO()
    figure.savefig(buffer, format='png')
    write_atomically(path, buffer.getvalue())


def _group_shapes_by_color(comparison: Comparison, threshold: float) -> dict[tuple[int, int, int], np.ndarray]:
    """Return the true positives, false negatives and false positives at `threshold`, keyed by their color."""
    valid_mask = select_valid_detections(comparison, threshold)
    pairs = match_pairs(comparison, valid_mask)
    false_negative_mask = ~comparison.ignored
    false_negative_mask[comparison.ground_truth_indices[pairs]] = valid_mask[comparison.detection_indices[pairs]] = (
        False
    )
    return {
        TRUE_POSITIVE_COLOR: comparison.detection_shapes[comparison.detection_indices[pairs]],
        FALSE_NEGATIVE_COLOR: comparison.ground_truth_shapes[false_negative_mask],
        FALSE_POSITIVE_COLOR: comparison.detection_shapes[valid_mask],
    }


def write_worst_images(output_directory: Path, run: DetectorRun, samples: Sequence[BenchmarkSample]) -> None:
    """Write the `samples` with the most errors in `run` to `output_directory`, numbered from the worst."""
    shape_groups = [_group_shapes_by_color(comparison, run.threshold) for comparison in run.comparisons]
    error_counts = np.array(
        [len(groups[FALSE_POSITIVE_COLOR]) + len(groups[FALSE_NEGATIVE_COLOR]) for groups in shape_groups]
    )
    worst_indices = np.argsort(-error_counts, kind='stable')[: min(WORST_IMAGE_COUNT, np.count_nonzero(error_counts))]
    for rank, index in enumerate(worst_indices, 1):
        visualization = images.read_stored_pixels(samples[index].path)
        for color, shapes in shape_groups[index].items():
            rings = shapely.get_exterior_ring(shapely.get_parts(shapes[~shapely.is_empty(shapes)]))
            visualization = draw_polygons(visualization, [shapely.get_coordinates(ring) for ring in rings], [color])
        write_atomically(output_directory / f'{rank}_{samples[index].path.stem}.jpg', encode_jpeg(visualization))
