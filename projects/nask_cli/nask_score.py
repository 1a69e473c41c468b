"""`nask score`, which evaluates predictions against ground truth."""

import argparse
import json
from pathlib import Path

from nask_cli.arguments import add_label_arguments
from nask_cli.console import print_error


def add_commands(subparsers: argparse._SubParsersAction) -> None:
    """Add the `score` command to `subparsers`."""
    parser = subparsers.add_parser(
        'score',
        help='score predictions against truth',
        description='Each side is a file, a directory or a zip, in any format that nask prepare reads, or the preds/ '
        'directory of nask detect or nask read. Files are paired by name.',
    )
    add_score_arguments(parser)
    parser.add_argument(
        '--protocol', choices=('iou', 'deteval', 'tiou', 'spotting'), default='iou', help='default: iou'
    )
    parser.add_argument('--lexicon', type=Path, metavar='FILE', help='for spotting: the words to correct texts to')
    add_label_arguments(parser, 'score this split of the truth; default: all of it')
    parser.set_defaults(run=run_score)


def add_score_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the two inputs, `--min-score`, `--images` and `--json` of a `score` command to `parser`."""
    parser.add_argument('truth', type=Path, metavar='TRUTH')
    parser.add_argument('predictions', type=Path, metavar='PREDICTIONS')
    parser.add_argument(
        '--min-score', type=float, default=float('-inf'), metavar='S', help='leave out weaker detections'
    )
    parser.add_argument(
        '--images', type=Path, metavar='DIR', help='the images, for their size and EXIF rotation, if TRUTH lacks them'
    )
    parser.add_argument('--json', action='store_true', help='print JSON, with the metrics between 0 and 1')


def format_metrics(metrics: dict[str, float]) -> str:
    """Return the names and values of `metrics`, which are between 0 and 1, as a list of percentages."""
    return ', '.join(f'{name} {100 * value:.2f}' for name, value in metrics.items())


def run_score(arguments: argparse.Namespace) -> int:
    """Run `nask score` with the parsed `arguments`, and return the exit status."""
    from nask_core.evaluation.label_files import evaluate_label_files

    options = arguments.protocol, arguments.min_score, arguments.images, arguments.lines, arguments.split
    result = evaluate_label_files(arguments.truth, arguments.predictions, *options, arguments.lexicon)
    for warning in result.warnings:
        print_error('nask', warning)
    summary = f'{arguments.protocol}, {result.image_count} images: {format_metrics(result.metrics)}'
    print(json.dumps(result.metrics) if arguments.json else summary)
    return 0
