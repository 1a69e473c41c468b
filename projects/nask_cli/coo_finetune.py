"""`coo finetune`, which adapts the comic models to corrected pages."""

import argparse
from functools import partial
from pathlib import Path

from nask_cli.arguments import parse_positive_float
from nask_cli.console import EXIT_USAGE_ERROR, print_error


def add_commands(subparsers: argparse._SubParsersAction) -> None:
    """Add the `finetune` command to `subparsers`."""
    parser = subparsers.add_parser(
        'finetune',
        help="teach the detector and the reader an artist's lettering",
        description='Train on corrected pages, and write a folder for coo read --model.',
    )
    parser.add_argument('corrected', type=Path, metavar='CORRECTED', help="a folder of LabelMe's files or of results")
    parser.add_argument('--out', type=Path, required=True, metavar='DIR')
    parser.add_argument(
        '--minutes', type=parse_positive_float, default=7, metavar='M', help='of training at most; default: 7'
    )
    parser.set_defaults(run=run_finetune, plugin='coo')


def run_finetune(arguments: argparse.Namespace) -> int:
    """Run `coo finetune` with the parsed `arguments`, and return the exit status."""
    from coo.apis.finetune import finetune_models
    from nask_core.comics.masks import MaskRenderer
    from nask_core.results.table.importing import import_table

    if not import_table(arguments.corrected, MaskRenderer(), partial(print_error, 'coo')):
        return EXIT_USAGE_ERROR
    finetune_models(arguments.corrected, arguments.out, arguments.minutes, lambda line: print(line, flush=True))
    print(f'Use it with: coo read INPUT --model {arguments.out}')
    return 0
