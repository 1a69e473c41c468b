"""`nask prepare` and `nask synth`, which write datasets."""

import argparse
from pathlib import Path

from nask_cli.arguments import EXIT_STATUS_HELP, add_label_arguments, add_synthesis_arguments, parse_positive_int
from nask_cli.console import EXIT_PARTIAL_FAILURE, EXIT_USAGE_ERROR, print_error
from nask_core.errors import require_extra


def add_commands(subparsers: argparse._SubParsersAction) -> None:
    """Add the `prepare` and `synth` commands to `subparsers`."""
    prepare_parser = subparsers.add_parser(
        'prepare',
        help="write a data set in MMOCR's format",
        description='Write DIR/textdet_<split>.json and a copy of the images. It reads the common benchmarks, '
        "COCO, YOLO, LabelMe, Label Studio, X-AnyLabeling, CVAT, PPOCRLabel and MMOCR's JSON, and detects the format.",
        epilog=EXIT_STATUS_HELP,
    )
    prepare_parser.add_argument(
        'sources', nargs='+', type=Path, metavar='SOURCE', help='folders, zips or files with the labels and images'
    )
    prepare_parser.add_argument('--out', type=Path, required=True, metavar='DIR')
    add_label_arguments(prepare_parser, 'put everything in this split; default: what the paths say, or else train')
    prepare_parser.set_defaults(run=run_prepare)

    synth_parser = subparsers.add_parser(
        'synth',
        help='draw synthetic words on photos',
        description='Write DIR/textdet_<split>.json and its images. Text that a photo already has gets no label.',
        epilog=EXIT_STATUS_HELP,
    )
    synth_parser.add_argument('photos', nargs='+', type=Path, metavar='PHOTOS', help='an image, a folder or a zip')
    synth_parser.add_argument('--out', type=Path, required=True, metavar='DIR')
    synth_parser.add_argument(
        '--count', type=parse_positive_int, default=1000, metavar='N', help='images to draw; default: 1000'
    )
    synth_parser.add_argument('--fonts', type=Path, nargs='+', default=[], metavar='DIR', help="default: matplotlib's")
    synth_parser.add_argument(
        '--words', type=Path, metavar='FILE', help='a text to take words from; default: made-up words'
    )
    add_synthesis_arguments(synth_parser)
    synth_parser.set_defaults(run=run_synth)


def run_prepare(arguments: argparse.Namespace) -> int:
    """Run `nask prepare` with the parsed `arguments`, and return the exit status."""
    from nask_core.annotations.prepare import prepare_dataset
    from nask_core.evaluation.comic_files import parse_file_with_links

    report = prepare_dataset(arguments.sources, arguments.out, parse_file_with_links, arguments.split, arguments.lines)
    for message in (*report.failures, *report.warnings):
        print_error('nask', message)
    for format_name, image_count in report.formats.items():
        print(f'Found {format_name} labels for {image_count} images.')
    for split, counts in report.splits.items():
        print(
            f'{arguments.out / f"textdet_{split}.json"}: {counts["images"]} images and {counts["regions"]} regions, '
            f'{counts["ignored"]} of them ignored. Repaired {counts["repaired"]} that crossed themselves, '
            f'and dropped {counts["dropped"]} with no area.'
        )
    if report.unlabeled:
        print_error('nask', f'left out {len(report.unlabeled)} images with no labels, such as {report.unlabeled[0]}')
    if not report.has_images:
        print_error('nask', f'found no images; the JSON expects them under {arguments.out / "textdet_imgs"}')
    return EXIT_PARTIAL_FAILURE if report.failures else 0


def run_synth(arguments: argparse.Namespace) -> int:
    """Run `nask synth` with the parsed `arguments`, and return the exit status."""
    for module in ('fontTools', 'matplotlib'):
        require_extra(module, 'draw')
    from nask_core.synth.dataset_writer import read_words, write_scenes
    from nask_core.synth.fonts import find_fonts
    from nask_core.synth.scene_text_renderer import SceneTextRenderer

    try:
        renderer = SceneTextRenderer(
            find_fonts(arguments.fonts), read_words(arguments.words) if arguments.words else ()
        )
    except ValueError as error:
        print_error('nask', error)
        return EXIT_USAGE_ERROR
    options = arguments.out, arguments.split, arguments.count, arguments.seed, arguments.jobs
    word_count, failures = write_scenes(renderer, arguments.photos, *options)
    for failure in failures:
        print_error('nask', failure)
    print(f'Drew {word_count} words on {arguments.count} images. They are in {arguments.out}')
    return EXIT_PARTIAL_FAILURE if failures else 0
