"""`nask read`, which writes the words and text lines of images."""

import argparse
from functools import partial
from pathlib import Path

from nask_cli.arguments import EXIT_STATUS_HELP
from nask_cli.backends import build_word_recognizer, choose_thread_count
from nask_cli.console import choose_exit_status, iterate_records, print_error
from nask_cli.nask_detect import add_detector_arguments, start_detection_backend


def add_commands(subparsers: argparse._SubParsersAction) -> None:
    """Add the `read` command to `subparsers`."""
    parser = subparsers.add_parser(
        'read',
        help='write the words and lines of images',
        description='Write DIR/preds/<image>.json, DIR/text/<image>.txt and a picture under DIR/vis/ for each image.',
        epilog=EXIT_STATUS_HELP,
    )
    add_detector_arguments(parser)
    parser.add_argument(
        '--reader',
        metavar='MODEL',
        help="a PP-OCR recognizer in ONNX, or an MMOCR recognizer's config; default: RapidOCR's recognizer",
    )
    parser.add_argument('--reader-weights', type=Path, metavar='FILE', help="the MMOCR recognizer's checkpoint")
    parser.add_argument(
        '--min-confidence', type=float, metavar='C', help='discard words with a lower confidence; from 0 to 1'
    )
    parser.set_defaults(run=run_read)


def run_read(arguments: argparse.Namespace) -> int:
    """Run `nask read` with the parsed `arguments`, and return the exit status."""
    from nask_core.io.planning import plan_sources

    output_path = arguments.out
    sources = plan_sources(arguments.inputs, output_path)
    thread_count = choose_thread_count(sources)
    get_backend = start_detection_backend(arguments, thread_count)

    # These are imported while the detector opens.
    from nask_core.io.generated_files import TEXT, VISUALIZATION
    from nask_core.results.output_directory import OutputDirectory
    from nask_core.results.record import NASK_READ
    from nask_core.results.writers.scene_text import write_scene_text
    from nask_core.scene_text.backend import build_line_recognizer
    from nask_core.scene_text.reader import SceneReader

    requested_kinds = [TEXT] if arguments.no_vis else [TEXT, VISUALIZATION]
    output_directory = OutputDirectory(
        output_path,
        requested_kinds,
        overwrite=arguments.overwrite,
        command=NASK_READ,
        notify=partial(print_error, 'nask'),
    )
    recognizer = build_line_recognizer(
        build_word_recognizer(arguments.reader, arguments.reader_weights, arguments.device)
    )
    reader = SceneReader(
        get_backend(), recognizer, arguments.short_side, arguments.min_score, arguments.min_confidence, thread_count
    )
    with output_directory:
        reserved_sources = output_directory.reserve_output_paths(sources)
        outcomes = reader.stream(reserved_sources, partial(write_scene_text, output_directory), progress_bar=True)
        word_counts = [len(record['rec_texts']) for _, record in iterate_records('nask', outcomes)]
    print(f'Read {sum(word_counts)} words in {len(word_counts)} of {len(sources)} images. Results are in {output_path}')
    return choose_exit_status(len(word_counts), len(sources), output_directory)
