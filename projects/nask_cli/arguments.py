"""Command-line arguments shared by several commands."""

import argparse
from contextlib import suppress
from pathlib import Path

SPLITS = ('train', 'val', 'test')
ROW_FORMATS = 'icdar2013', 'icdar2015', 'mlt', 'msra-td500', 'yolo', 'ctw1500', 'ctw1500-offsets', 'lines', 'polygons'
EXIT_STATUS_HELP = 'Exit status: 0 when every input was processed, 1 when some failed, 2 for a wrong call.'


def parse_positive_int(text: str) -> int:
    """Return `text` as an integer of at least 1, or raise `argparse.ArgumentTypeError`."""
    with suppress(ValueError):
        if (value := int(text)) >= 1:
            return value
    raise argparse.ArgumentTypeError(f'expected a positive integer, got {text}')


def parse_positive_float(text: str) -> float:
    """Return `text` as a number above 0, or raise `argparse.ArgumentTypeError`."""
    with suppress(ValueError):
        if (value := float(text)) > 0:
            return value
    raise argparse.ArgumentTypeError(f'expected a positive number, got {text}')


def add_image_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the input, output, `--device` and `--min-score` arguments of an inference command to `parser`."""
    parser.add_argument(
        'inputs', nargs='+', type=Path, metavar='INPUT', help='an image, a PDF, an EPUB, a directory, or a zip or CBZ'
    )
    add_output_arguments(parser)
    add_device_argument(parser, 'the CPU, or a GPU if the model needs torch')
    parser.add_argument(
        '--min-score', type=float, metavar='S', help="drop weaker regions; from 0 to 1; default: the model's own"
    )


def add_output_arguments(parser: argparse.ArgumentParser) -> None:
    """Add `--out` and `--overwrite` to `parser`."""
    parser.add_argument('--out', type=Path, default=Path('results'), metavar='DIR', help='default: results')
    parser.add_argument('--overwrite', action='store_true', help="also replace edited results, and other sources'")


def add_device_argument(parser: argparse.ArgumentParser, default_help: str) -> None:
    """Add `--device` to `parser`. `default_help` describes the default in the help text."""
    parser.add_argument('--device', metavar='D', help=f'such as cpu, cuda or cuda:1; default: {default_help}')


def add_model_arguments(parser: argparse.ArgumentParser, default_help: str) -> None:
    """Add `--model` and `--weights` to `parser`. `default_help` names the default model in the help text."""
    parser.add_argument('--model', metavar='NAME|CONFIG', help=f'a shipped model or a config; default: {default_help}')
    parser.add_argument('--weights', type=Path, metavar='FILE', help='a safetensors file or a training checkpoint')


def add_label_arguments(parser: argparse.ArgumentParser, split_help: str) -> None:
    """Add `--split`, described by `split_help`, and `--lines` to `parser`."""
    parser.add_argument('--split', choices=SPLITS, help=split_help)
    parser.add_argument(
        '--lines', choices=ROW_FORMATS, help='the format of labels with a region on each line; default: what they show'
    )


def add_synthesis_arguments(parser: argparse.ArgumentParser) -> None:
    """Add `--split`, `--seed` and `--jobs` to `parser`."""
    parser.add_argument('--split', choices=SPLITS, default='train', help='default: train')
    parser.add_argument('--seed', type=int, default=0, help='default: 0')
    parser.add_argument('--jobs', type=parse_positive_int, metavar='N', help='processes; default: one for each core')
