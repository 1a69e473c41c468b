"""`coo export`, which converts results for annotation tools."""

import argparse
from functools import partial
from pathlib import Path

from nask_cli.arguments import EXIT_STATUS_HELP
from nask_cli.console import EXIT_PARTIAL_FAILURE, print_error


def add_commands(subparsers: argparse._SubParsersAction) -> None:
    """Add the `export` command to `subparsers`."""
    parser = subparsers.add_parser(
        'export',
        help='write results for LabelMe, X-AnyLabeling or LabelPlus',
        description='Import the edits in effects.csv, and write each page with its labels. '
        'coo read --regions takes corrected LabelMe files back.',
        epilog=EXIT_STATUS_HELP,
    )
    parser.add_argument('results', type=Path, metavar='RESULTS', help='the output folder of coo read')
    parser.add_argument('--to', choices=('labelme', 'labelplus'), required=True)
    parser.add_argument('--out', type=Path, metavar='DIR', help='default: a folder named after the format')
    parser.add_argument(
        '--images', type=Path, nargs='+', default=[], metavar='INPUT', help='what was read, for lossless copies'
    )
    parser.add_argument('--glossary', type=Path, metavar='FILE', help='default: the one that coo read was last given')
    parser.add_argument('--overwrite', action='store_true', help='also replace edited labels')
    parser.set_defaults(run=run_export)


def run_export(arguments: argparse.Namespace) -> int:
    """Run `coo export` with the parsed `arguments`, and return the exit status."""
    from nask_core.comics.masks import MaskRenderer
    from nask_core.results.exporters.editors import export_results

    output_directory = arguments.out = arguments.out or Path(arguments.to)
    options = arguments.images, arguments.glossary, arguments.overwrite, MaskRenderer(), partial(print_error, 'coo')
    summary = export_results(arguments.results, arguments.to, output_directory, *options)
    for error in summary.errors:
        print_error('coo', error)
    print(f'Wrote {summary.exported_count} of {summary.page_count} pages to {output_directory}')
    return EXIT_PARTIAL_FAILURE if summary.errors or not summary.is_table_imported else 0
