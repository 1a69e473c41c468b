"""`coo read`, which detects, recognizes and links the sound effects of comic pages."""

import argparse
from collections.abc import Sequence
from functools import partial
from itertools import pairwise
from pathlib import Path

from nask_cli.arguments import EXIT_STATUS_HELP, add_image_arguments, parse_positive_int
from nask_cli.backends import (
    build_torch_detection_backend,
    build_torch_recognition_backend,
    choose_thread_count,
    start_backend,
)
from nask_cli.console import choose_exit_status, iterate_records, print_error

MASK_KINDS = 'strokes', 'regions'


def add_commands(subparsers: argparse._SubParsersAction) -> None:
    """Add the `read` command to `subparsers`."""
    parser = subparsers.add_parser(
        'read',
        help='find, read and join the sound effects of pages',
        description='Write DIR/preds/<page>.json and a picture under DIR/vis/ for each page, and DIR/effects.csv and '
        'DIR/index.html for them all. Your edits in DIR/effects.csv are imported first.',
        epilog=EXIT_STATUS_HELP,
    )
    add_image_arguments(parser)
    parser.add_argument(
        '--regions', type=Path, metavar='DIR', help="a preds/ folder or LabelMe's files, in place of detecting"
    )
    parser.add_argument(
        '--left-to-right', action='store_true', default=None, help='the order of panels, which DIR then keeps'
    )
    parser.add_argument(
        '--right-to-left', action='store_false', default=None, dest='left_to_right', help='the default for a new DIR'
    )
    parser.add_argument(
        '--glossary', type=Path, metavar='FILE', help='a CSV file of your own text and english, which DIR then keeps'
    )
    parser.add_argument(
        '--page-height',
        type=parse_positive_int,
        metavar='PIXELS',
        help='of one whole page; default: judged from the content',
    )
    parser.add_argument('--no-vis', action='store_true', help='write no pictures and no index.html')
    parser.add_argument(
        '--masks',
        nargs='?',
        const=MASK_KINDS[0],
        choices=MASK_KINDS,
        help='write masks under DIR/masks/; default: of strokes',
    )
    parser.add_argument('--model', type=Path, metavar='DIR', help='a folder from coo finetune')
    for role, default_model in (('detector', 'nask-comic'), ('reader', 'coo-reader')):
        parser.add_argument(f'--{role}', metavar='NAME|CONFIG', help=f'or an ONNX file; default: {default_model}')
        parser.add_argument(f'--{role}-weights', type=Path, metavar='FILE')
    parser.set_defaults(run=run_read)


def expand_bare_masks_flag(argv: Sequence[str]) -> list[str]:
    """Return `argv` with the default kind attached to each bare `--masks`, which would otherwise consume an input."""
    pairs = pairwise([*argv, ''])
    return [
        f'--masks={MASK_KINDS[0]}' if token == '--masks' and next_token not in MASK_KINDS else token
        for token, next_token in pairs
    ]


def run_read(arguments: argparse.Namespace) -> int:
    """Run `coo read` with the parsed `arguments`, and return the exit status."""
    from nask_core.comics.fine_tuned import locate_fine_tuned_models
    from nask_core.comics.recognition.backend import build_recognition_backend
    from nask_core.detection.backend import build_detection_backend
    from nask_core.io.planning import plan_sources

    sources = plan_sources(arguments.inputs, arguments.out)
    detector, recognizer = arguments.detector, arguments.reader
    if arguments.model is not None:
        conflicting_options = detector, recognizer, arguments.detector_weights, arguments.reader_weights
        detector, recognizer = map(str, locate_fine_tuned_models(arguments.model, *conflicting_options))
    thread_count = choose_thread_count(sources)
    detector_options = detector or 'nask-comic', arguments.detector_weights, arguments.device
    recognizer_options = recognizer, arguments.reader_weights, arguments.device
    get_detector = start_backend(
        build_detection_backend, build_torch_detection_backend, *detector_options, threads=thread_count
    )
    get_recognizer = start_backend(
        build_recognition_backend, build_torch_recognition_backend, *recognizer_options, threads=thread_count
    )

    # These are imported while the models open.
    from nask_core.comics.masks import MaskRenderer
    from nask_core.comics.reader import ComicReader
    from nask_core.results.record import REVIEWS_KEY
    from nask_core.results.writers.comics import ComicResultWriter

    writer = ComicResultWriter(
        arguments.out,
        save_visualizations=not arguments.no_vis,
        mask_kind=arguments.masks,
        overwrite=arguments.overwrite,
        corrections_directory=arguments.regions,
        glossary_path=arguments.glossary,
        left_to_right=arguments.left_to_right,
        mask_renderer=MaskRenderer(),
        notify=partial(print_error, 'coo'),
    )
    reader = ComicReader(
        get_detector(),
        get_recognizer(),
        min_score=arguments.min_score,
        page_height=arguments.page_height,
        threads=thread_count,
    )
    with writer.output_directory:
        outcomes = reader.stream_to_writer(writer.prepare_run(sources), writer, progress_bar=True)
        word_counts, reviewed_count = [], 0
        for _, record in iterate_records('coo', outcomes):
            word_counts.append(len(record['words']))
            reviewed_count += REVIEWS_KEY in record
    detection_options = detector, arguments.detector_weights, arguments.min_score, arguments.page_height
    if reviewed_count and arguments.regions is None and any(option is not None for option in detection_options):
        print_error('coo', f'the pages with edits in effects.csv ({reviewed_count}) keep their regions')
    print(
        f'Read {sum(word_counts)} sound effects on {len(word_counts)} of {len(sources)} pages. '
        f'Results are in {arguments.out}'
    )
    return choose_exit_status(len(word_counts), len(sources), writer.output_directory)
