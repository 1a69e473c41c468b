"""`coo link`, which links the fragments of split sound effects."""

import argparse
from functools import partial
from pathlib import Path

from nask_cli.arguments import EXIT_STATUS_HELP, add_model_arguments, add_output_arguments
from nask_cli.backends import build_torch_linking_backend
from nask_cli.console import choose_exit_status, iterate_records, print_error


def add_commands(subparsers: argparse._SubParsersAction) -> None:
    """Add the `link` command to `subparsers`."""
    parser = subparsers.add_parser(
        'link',
        help='join the parts of split sound effects',
        description="Write each page's JSON under DIR/preds/, with its links and words added.",
        epilog=EXIT_STATUS_HELP,
    )
    parser.add_argument(
        'inputs',
        nargs='+',
        type=Path,
        metavar='INPUT',
        help='a COO XML book, a page JSON with det_polygons and rec_texts, or a folder of them',
    )
    add_output_arguments(parser)
    add_model_arguments(parser, 'coo-linker')
    parser.add_argument('--vis', action='store_true', help='also draw each page that has regions, under DIR/vis/')
    parser.add_argument('--images', type=Path, metavar='DIR', help="the pages' images, for --vis and for appearance")
    parser.set_defaults(run=run_link)


def run_link(arguments: argparse.Namespace) -> int:
    """Run `coo link` with the parsed `arguments`, and return the exit status."""
    from nask_core.comics.linker import Linker
    from nask_core.comics.linking.backend import build_linking_backend
    from nask_core.results.page_sources import plan_pages
    from nask_core.results.writers.links import LinkResultWriter

    linker = Linker(
        build_linking_backend(arguments.model, arguments.weights, torch_factory=build_torch_linking_backend)
    )
    sources = plan_pages(arguments.inputs, arguments.out, arguments.images)
    writer = LinkResultWriter(arguments.out, arguments.vis, arguments.overwrite, partial(print_error, 'coo'))
    with writer.output_directory:
        writer.prepare_run(sources)
        outcomes = linker.stream(sources, writer.write_result, progress_bar=True)
        link_counts = [len(record['links']) for _, record in iterate_records('coo', outcomes)]
    print(
        f'Found {sum(link_counts)} links on {len(link_counts)} of {len(sources)} pages. Results are in {arguments.out}'
    )
    return choose_exit_status(len(link_counts), len(sources), writer.output_directory)
