"""`nask config`, `nask publish` and `nask export`, which locate and convert model files."""

import argparse
from pathlib import Path

from nask_cli.arguments import add_model_arguments


def add_commands(subparsers: argparse._SubParsersAction) -> None:
    """Add the `config`, `publish` and `export` commands to `subparsers`."""
    config_parser = subparsers.add_parser(
        'config',
        help='print the path of a shipped config',
        description='Print a path to put in _base_ or to give to mim. Without NAME, list the names.',
    )
    config_parser.add_argument('name', nargs='?', metavar='NAME', help="a shipped model, or a config's file name")
    config_parser.add_argument('--weights', action='store_true', help="print the path of a shipped model's weights")
    config_parser.set_defaults(run=run_config)

    publish_parser = subparsers.add_parser(
        'publish',
        help="write a checkpoint's weights as safetensors",
        description="Write a training checkpoint's weights and score threshold as a small file that is safe to share.",
    )
    publish_parser.add_argument('checkpoint', type=Path, metavar='CHECKPOINT')
    publish_parser.add_argument('destination', type=Path, metavar='FILE.safetensors')
    publish_parser.set_defaults(run=run_publish, plugin='nask')

    export_parser = subparsers.add_parser(
        'export',
        help='write a detector, reader or linker as ONNX',
        description='Write one file that nask detect, coo read or coo link runs without torch.',
    )
    add_model_arguments(export_parser, 'nask-fast')
    export_parser.add_argument(
        '--out', type=Path, metavar='FILE.onnx', help='default: named after the weights or the model'
    )
    export_parser.add_argument(
        '--int8',
        type=Path,
        metavar='IMAGES',
        help='make a detector faster, by the ranges that these typical images give',
    )
    export_parser.set_defaults(run=run_export, plugin='coo')


def run_config(arguments: argparse.Namespace) -> int:
    """Run `nask config` with the parsed `arguments`, and return the exit status."""
    from nask_core import zoo
    from nask_core.errors import ModelError

    pretrained_models = zoo.list_pretrained_models()
    paths = {name: model.weights if arguments.weights else model.config for name, model in pretrained_models.items()}
    paths |= {} if arguments.weights else zoo.config_files()
    if arguments.name is None:
        print(*paths, sep='\n')
    elif path := paths.get(arguments.name.removesuffix('.py')):
        print(path)
    else:
        kind = 'pretrained model' if arguments.weights else 'bundled config'
        raise ModelError(f'{arguments.name} is not a {kind}; nask config lists them')
    return 0


def run_publish(arguments: argparse.Namespace) -> int:
    """Run `nask publish` with the parsed `arguments`, and return the exit status."""
    from nask.apis.weights import publish_checkpoint

    publish_checkpoint(arguments.checkpoint, arguments.destination)
    return 0


def run_export(arguments: argparse.Namespace) -> int:
    """Run `nask export` with the parsed `arguments`, and return the exit status."""
    from coo.apis.export import export_model
    from nask_core.errors import ModelError
    from nask_core.io.planning import plan_sources

    output_path = arguments.out or Path(f'{Path(arguments.weights or arguments.model or "nask-fast").stem}.onnx')
    if output_path.suffix.lower() != '.onnx':
        raise ModelError(f'{output_path} must end in .onnx')
    onnx_model = export_model(arguments.model, arguments.weights)
    if arguments.int8:
        from nask.export.quantization import quantize_detector  # it imports onnx, which `export_model` checks for

        quantize_detector(onnx_model, plan_sources([arguments.int8]))
    onnx_model.write(output_path)
    print(f'Wrote {output_path}')
    return 0
