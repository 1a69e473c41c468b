"""`nask bench`, which compares the accuracy and speed of detectors."""

import argparse
from pathlib import Path
from typing import Any

from nask_cli.arguments import EXIT_STATUS_HELP, add_device_argument, parse_positive_int
from nask_cli.console import EXIT_PARTIAL_FAILURE, print_error
from nask_core.errors import InputError

OPTION_CHOICES = {'precision': ('float32', 'bfloat16', 'float16', 'fastest'), 'layout': ('plain', 'tuned')}
MIN_SHORT_SIDE = 32  # input sizes are rounded to a multiple of this
OPTIONS_HELP = ', '.join(
    ['name=TEXT', 'short_side=PIXELS', 'threshold=S', 'data=DATA']
    + [f'{key}={"|".join(values)}' for key, values in OPTION_CHOICES.items()]
)


def _parse_option(key: str, text: str) -> Any:
    """Return the value `text` of the `--model` option `key`, or None if either is invalid."""
    if key == 'name' or text in OPTION_CHOICES.get(key, ()):
        return text
    if key == 'threshold' and text.replace('.', '', 1).isdecimal():
        return float(text)
    if key == 'short_side' and text.isdecimal() and int(text) >= MIN_SHORT_SIDE:
        return int(text)
    return None


class _AppendDetectorAction(argparse.Action):
    """Parse one `--model NAME [WEIGHTS ...] [KEY=VALUE ...]` group, and append its options to `arguments.detectors`."""

    def __call__(self, parser: argparse.ArgumentParser, arguments: argparse.Namespace, tokens: Any, *_: Any) -> None:
        detector_options: dict[str, Any] = {'model': tokens[0], 'weights': [], 'data': []}
        for token in tokens[1:]:
            key, separator, text = token.partition('=')
            if not separator:
                detector_options['weights'].append(Path(token))
            elif key == 'data' and text:
                detector_options['data'].append(Path(text))
            elif (value := _parse_option(key, text)) is not None:
                detector_options[key] = value
            elif not key.isidentifier() or Path(token).exists():  # a path such as lr=0.1/epoch_1.pth
                detector_options['weights'].append(Path(token))
            else:
                parser.error(f'--model does not take {token}; it takes {OPTIONS_HELP}; PIXELS >= {MIN_SHORT_SIDE}')
        arguments.detectors = [*arguments.detectors, detector_options]


def add_commands(subparsers: argparse._SubParsersAction) -> None:
    """Add the `bench` command to `subparsers`."""
    parser = subparsers.add_parser(
        'bench',
        help="compare detectors' accuracy and speed",
        description="Write LaTeX and CSV tables to DIR, with a report, a plot and each detector's worst images.",
        epilog=EXIT_STATUS_HELP,
    )
    parser.add_argument(
        'data', nargs='+', type=Path, metavar='DATA', help="MMOCR's JSON, or a directory with textdet_test.json"
    )
    parser.add_argument(
        '--model',
        dest='detectors',
        action=_AppendDetectorAction,
        nargs='+',
        default=[],
        metavar=('NAME|CONFIG', 'WEIGHTS|KEY=VALUE'),
        help="once for each row: a pretrained model, a name in MMOCR's zoo, a config or an ONNX file; "
        f'default: nask-fast. Several WEIGHTS are seeds of one row. The keys are {OPTIONS_HELP}',
    )
    parser.add_argument(
        '--val',
        action='append',
        type=Path,
        metavar='JSON',
        help="the set on which thresholds are selected, once for each DATA; default: DATA's textdet_val.json",
    )
    parser.add_argument('--out', type=Path, default=Path('results/bench'), metavar='DIR', help='default: results/bench')
    add_device_argument(parser, 'a GPU if there is one')
    parser.add_argument('--limit', type=parse_positive_int, metavar='N', help='use only the first N images')
    parser.set_defaults(run=run_bench, plugin='nask')


def run_bench(arguments: argparse.Namespace) -> int:
    """Run `nask bench` with the parsed `arguments`, and return the exit status."""
    from nask.apis.acceleration import resolve_device
    from nask.benchmark.datasets import read_dataset
    from nask.benchmark.detectors import DetectorOptions
    from nask.benchmark.rows import build_row
    from nask.benchmark.runner import run_benchmark

    validation_paths = arguments.val or [None] * len(arguments.data)
    if len(validation_paths) != len(arguments.data):
        raise InputError(f'expected one --val for each of the {len(arguments.data)} DATA, got {len(validation_paths)}')
    datasets = [
        read_dataset(data_path, validation_path, arguments.limit)
        for data_path, validation_path in zip(arguments.data, validation_paths, strict=True)
    ]
    device = str(resolve_device(arguments.device))
    rows = [
        build_row(DetectorOptions(**options), device) for options in arguments.detectors or [{'model': 'nask-fast'}]
    ]
    report, failures = run_benchmark(rows, datasets, arguments.out, device)
    for failure in failures:
        print_error('nask', failure)
    if report:
        print(f'{report}\nThe LaTeX and CSV tables, the report and the worst images are in {arguments.out}')
    return EXIT_PARTIAL_FAILURE if failures else 0
