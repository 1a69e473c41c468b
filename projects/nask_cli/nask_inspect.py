"""`nask inspect`, which visualizes the output of each detector stage."""

import argparse
from pathlib import Path

from nask_cli.arguments import add_device_argument, add_model_arguments


def add_commands(subparsers: argparse._SubParsersAction) -> None:
    """Add the `inspect` command to `subparsers`."""
    parser = subparsers.add_parser(
        'inspect',
        help="draw what each of a detector's stages sees",
        description="Draw an image's text and kernel maps, proposals, warps, centre lines and outlines.",
    )
    parser.add_argument('image', type=Path, metavar='IMAGE')
    parser.add_argument('--out', type=Path, metavar='FILE.jpg', help="default: the image's name, with .stages.jpg")
    parser.add_argument('--overwrite', action='store_true', help='replace that file')
    add_model_arguments(parser, 'nask-fast')
    add_device_argument(parser, 'a GPU if there is one')
    parser.add_argument('--short-side', type=int, metavar='PIXELS', help="default: the config's")
    parser.set_defaults(run=run_inspect, plugin='nask')


def run_inspect(arguments: argparse.Namespace) -> int:
    """Run `nask inspect` with the parsed `arguments`, and return the exit status."""
    from nask import NASKInferencer
    from nask.apis.inspection import draw_stages
    from nask_core.errors import InputError
    from nask_core.io.atomic_write import check_paths_absent, encode_jpeg, write_atomically
    from nask_core.io.planning import plan_sources

    output_path = arguments.out = arguments.out or Path(f'{arguments.image.stem}.stages.jpg')
    if output_path.suffix.lower() not in ('.jpg', '.jpeg') or output_path.resolve() == arguments.image.resolve():
        raise InputError(f'{output_path} must end in .jpg and differ from the input image')
    if not arguments.overwrite:
        check_paths_absent([output_path])
    sources = plan_sources([arguments.image])
    if len(sources) != 1:
        raise InputError(f'{arguments.image} contains {len(sources)} images, expected 1')
    image = sources[0].read()
    inferencer = NASKInferencer(arguments.model, arguments.weights, arguments.device, short_side=arguments.short_side)
    write_atomically(output_path, encode_jpeg(draw_stages(inferencer, image)))
    print(f'Wrote {output_path}')
    return 0
