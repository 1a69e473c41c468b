"""`coo score`, which evaluates the detection, recognition and linking of sound effects."""

import argparse
import json
from typing import TYPE_CHECKING, Any

from nask_cli.arguments import SPLITS
from nask_cli.console import print_error
from nask_cli.nask_score import add_score_arguments, format_metrics

if TYPE_CHECKING:
    from nask_core.evaluation.comic_metrics import ComicEvaluation

# For each task, by its key in the JSON: the items that it counts, and the reason why it can be undefined.
TASKS = {
    'detection': ('regions', ''),
    'recognition': ('texts', 'the truth or the predictions have no texts'),
    'link': ('links', 'neither side has a link'),
    'end_to_end': ('words', 'the truth or the predictions have no texts'),
}


def add_commands(subparsers: argparse._SubParsersAction) -> None:
    """Add the `score` command to `subparsers`."""
    parser = subparsers.add_parser(
        'score',
        help="score predictions with COO's metrics",
        description='Print the detection, recognition, link and end-to-end scores. Each side is a file, a directory or '
        "a zip of COO's XML, results of coo read or coo link, LabelMe files, or MMOCR's JSON with links.",
    )
    add_score_arguments(parser)
    parser.add_argument('--split', choices=SPLITS, help='score this split of the truth; default: all of it')
    parser.set_defaults(run=run_score)


def run_score(arguments: argparse.Namespace) -> int:
    """Run `coo score` with the parsed `arguments`, and return the exit status."""
    from nask_core.comics.charset import Charset
    from nask_core.evaluation.comic_metrics import evaluate_comic_files

    options = Charset().normalize_text, arguments.min_score, arguments.images, arguments.split
    evaluation = evaluate_comic_files(arguments.truth, arguments.predictions, *options)
    for warning in evaluation.warnings:
        print_error('coo', warning)
    report = _build_report(evaluation)
    if arguments.json:
        print(json.dumps(report))
    else:
        print(f'{evaluation.page_count} pages', *(_format_task(name, report[name]) for name in TASKS), sep='\n')
    return 0


def _build_report(evaluation: 'ComicEvaluation') -> dict[str, Any]:
    report: dict[str, Any] = {'pages': evaluation.page_count}
    all_counts = evaluation.detection, evaluation.recognition, evaluation.links, evaluation.end_to_end
    for name, counts in zip(TASKS, all_counts, strict=True):
        report[name] = None
        if counts is not None:
            metrics = counts.compute_metrics()
            metrics = {'accuracy': metrics['precision']} if name == 'recognition' else metrics
            report[name] = {**metrics, **counts._asdict()}
    return report


def _format_task(name: str, result: dict[str, Any] | None) -> str:
    title, (items, undefined_reason) = name.replace('_', '-'), TASKS[name]
    if result is None:
        return f'{title}: not scored, since {undefined_reason}'
    metrics = dict(result)
    correct, predicted, ground_truth = map(metrics.pop, ('correct', 'predicted', 'ground_truth'))
    verb = 'detected' if name == 'recognition' else 'predicted'
    return f'{title}: {format_metrics(metrics)} ({correct} correct, {predicted} {verb}, {ground_truth} labeled {items})'
