"""The entry point of the `nask` command."""

import argparse
from collections.abc import Sequence

from nask_cli import nask_bench, nask_data, nask_detect, nask_inspect, nask_models, nask_read, nask_score
from nask_cli.console import run_command


def build_parser() -> argparse.ArgumentParser:
    """Return the parser for `nask` and all its subcommands."""
    parser = argparse.ArgumentParser(
        prog='nask', description='Find and read curved, vertical and straight text in images.'
    )
    subparsers = parser.add_subparsers(required=True, metavar='COMMAND')
    for module in (nask_detect, nask_read, nask_score, nask_bench, nask_data, nask_models, nask_inspect):
        module.add_commands(subparsers)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run `nask` with `argv` (default: `sys.argv[1:]`), and return the exit status."""
    return run_command(build_parser(), argv)
