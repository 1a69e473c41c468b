"""The entry point of the `coo` command."""

import argparse
import sys
from collections.abc import Sequence

from nask_cli import coo_data, coo_export, coo_finetune, coo_link, coo_read, coo_score
from nask_cli.console import run_command


def build_parser() -> argparse.ArgumentParser:
    """Return the parser for `coo` and all its subcommands."""
    parser = argparse.ArgumentParser(prog='coo', description='Find, read and join the sound effects of comics.')
    subparsers = parser.add_subparsers(required=True, metavar='COMMAND')
    for module in (coo_read, coo_export, coo_finetune, coo_link, coo_score, coo_data):
        module.add_commands(subparsers)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run `coo` with `argv` (default: `sys.argv[1:]`), and return the exit status."""
    return run_command(build_parser(), coo_read.expand_bare_masks_flag(sys.argv[1:] if argv is None else argv))
