"""`nask detect`, which writes the text polygons of images."""

import argparse
from collections.abc import Callable
from functools import partial
from typing import Any

from nask_cli.arguments import EXIT_STATUS_HELP, add_image_arguments, add_model_arguments
from nask_cli.backends import build_torch_detection_backend, choose_thread_count, start_backend
from nask_cli.console import choose_exit_status, iterate_records, print_error


def add_commands(subparsers: argparse._SubParsersAction) -> None:
    """Add the `detect` command to `subparsers`."""
    parser = subparsers.add_parser(
        'detect',
        help='write the polygons of the text in images',
        description='Write DIR/preds/<image>.json and a picture under DIR/vis/ for each image. '
        '--model also takes a file from nask export.',
        epilog=EXIT_STATUS_HELP,
    )
    add_detector_arguments(parser)
    parser.add_argument('--crops', action='store_true', help='write each word, straightened, under DIR/crops/')
    parser.add_argument(
        '--format', choices=('json', 'icdar'), default='json', help='icdar also writes DIR/submission.zip'
    )
    parser.set_defaults(run=run_detect)


def add_detector_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the arguments that `nask detect` and `nask read` have in common to `parser`."""
    add_image_arguments(parser)
    add_model_arguments(parser, 'nask-fast')
    parser.add_argument(
        '--short-side', type=int, metavar='PIXELS', help='scale every image to this size; default: as its text needs'
    )
    parser.add_argument('--no-vis', action='store_true', help='write no pictures')


def start_detection_backend(arguments: argparse.Namespace, thread_count: int | None) -> Callable[[], Any]:
    """Return `start_backend` of the detector that the parsed `arguments` select, with `thread_count` threads."""
    from nask_core.detection.backend import build_detection_backend

    options = arguments.model, arguments.weights, arguments.device
    return start_backend(build_detection_backend, build_torch_detection_backend, *options, threads=thread_count)


def run_detect(arguments: argparse.Namespace) -> int:
    """Run `nask detect` with the parsed `arguments`, and return the exit status."""
    from nask_core.io.planning import plan_sources

    output_path = arguments.out
    sources = plan_sources(arguments.inputs, output_path)
    get_backend = start_detection_backend(arguments, choose_thread_count(sources))

    # These are imported while the model opens.
    from nask_core.detection.detector import Detector
    from nask_core.io.generated_files import CROPS, VISUALIZATION
    from nask_core.results.output_directory import OutputDirectory
    from nask_core.results.record import NASK_DETECT
    from nask_core.results.writers.scene_text import write_detections
    from nask_core.scene_text.crops import crop_word

    requested_kinds = [VISUALIZATION] * (not arguments.no_vis) + [CROPS] * arguments.crops
    output_directory = OutputDirectory(
        output_path,
        requested_kinds,
        overwrite=arguments.overwrite,
        command=NASK_DETECT,
        notify=partial(print_error, 'nask'),
    )
    submission = None
    if arguments.format == 'icdar':
        from nask_core.results.exporters.icdar import IcdarSubmission

        submission = IcdarSubmission(arguments.inputs, sources, output_path / 'submission.zip', arguments.overwrite)
    detector = Detector(get_backend(), arguments.short_side, arguments.min_score)
    write_result = partial(write_detections, output_directory, crop_renderer=crop_word)
    region_counts = []
    with output_directory:
        if submission:
            submission.check_existing_file()
        outcomes = detector.stream(output_directory.reserve_output_paths(sources), write_result, progress_bar=True)
        for source, record in iterate_records('nask', outcomes):
            region_counts.append(len(record['polygons']))
            if submission:
                submission.add_detections(source, record['polygons'])
        if submission and region_counts:
            with output_directory.report_errors():
                submission.finalize_output()
    print(
        f'Found {sum(region_counts)} text regions in {len(region_counts)} of {len(sources)} images. '
        f'Results are in {output_path}'
    )
    return choose_exit_status(len(region_counts), len(sources), output_directory)
