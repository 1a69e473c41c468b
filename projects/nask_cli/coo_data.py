"""`coo prepare` and `coo synth`, which write datasets."""

import argparse
from pathlib import Path

from nask_cli.arguments import EXIT_STATUS_HELP, add_synthesis_arguments, parse_positive_int
from nask_cli.console import EXIT_PARTIAL_FAILURE, EXIT_USAGE_ERROR, print_error


def add_commands(subparsers: argparse._SubParsersAction) -> None:
    """Add the `prepare` and `synth` commands to `subparsers`."""
    prepare_parser = subparsers.add_parser(
        'prepare',
        help="write COO in MMOCR's formats",
        description="Write MMOCR's detection and recognition JSON for each split, and the recognition crops.",
        epilog=EXIT_STATUS_HELP,
    )
    prepare_parser.add_argument(
        'root', type=Path, metavar='COO', help='the folder with annotations/ and books_train.txt'
    )
    prepare_parser.add_argument(
        '--images', type=Path, metavar='DIR', help="Manga109's images folder; default: COO/images"
    )
    prepare_parser.add_argument('--out', type=Path, required=True, metavar='DIR')
    prepare_parser.add_argument('--regions', choices=('polygon', 'box'), default='polygon', help='default: polygon')
    prepare_parser.set_defaults(run=run_prepare, plugin='coo')

    synth_parser = subparsers.add_parser(
        'synth',
        help='draw synthetic pages or crops',
        description="Letter COO's texts into its layouts. Pages are written in COO's format, and crops in MMOCR's.",
    )
    synth_parser.add_argument('root', type=Path, metavar='COO', help='the folder with annotations/ and books_train.txt')
    synth_parser.add_argument('--out', type=Path, required=True, metavar='DIR')
    count_group = synth_parser.add_mutually_exclusive_group(required=True)
    count_group.add_argument('--pages', type=parse_positive_int, metavar='N')
    count_group.add_argument('--crops', type=parse_positive_int, metavar='N')
    for flag, help_text in (
        ('--backgrounds', 'pictures to draw over; default: generated panels'),
        ('--fonts', 'fonts for some of the effects; default: all are written stroke by stroke'),
        ('--dialogue-fonts', 'fonts for the balloons; default: the bundled one'),
        ('--traces', "pen traces, as Tegaki's character collections, for more hands"),
    ):
        synth_parser.add_argument(flag, type=Path, nargs='+', default=[], metavar='DIR', help=help_text)
    synth_parser.add_argument(
        '--real-pages',
        type=Path,
        metavar='FILE',
        help="labelled pages in MMOCR's JSON, to lend letters and backgrounds",
    )
    add_synthesis_arguments(synth_parser)
    synth_parser.set_defaults(run=run_synth, plugin='coo')


def run_synth(arguments: argparse.Namespace) -> int:
    """Run `coo synth` with the parsed `arguments`, and return the exit status."""
    from coo.apis.synthesis import write_crops, write_pages
    from coo.synth.generator import build_comic_generator

    write_dataset = write_pages if arguments.pages else write_crops
    try:
        asset_directories = arguments.backgrounds, arguments.fonts, arguments.dialogue_fonts, arguments.traces
        generator = build_comic_generator(arguments.root, arguments.split, *asset_directories, arguments.real_pages)
        sample_count = arguments.pages or arguments.crops
        effect_count = write_dataset(
            generator, arguments.out, arguments.split, sample_count, arguments.seed, arguments.jobs
        )
    except (OSError, ValueError) as error:
        print_error('coo', error)
        return EXIT_USAGE_ERROR
    print(f'Drew {effect_count} sound effects. They are in {arguments.out}')
    return 0


def run_prepare(arguments: argparse.Namespace) -> int:
    """Run `coo prepare` with the parsed `arguments`, and return the exit status."""
    from coo.apis.prepare import prepare_dataset

    reports = prepare_dataset(
        arguments.root, arguments.images or arguments.root / 'images', arguments.out, arguments.regions
    )
    for report in reports:
        for failure in report.failures:
            print_error('coo', failure)
        print(f'{report.split}: {report.page_count} pages, {report.region_count} regions')
    return EXIT_PARTIAL_FAILURE if any(report.failures for report in reports) else 0
