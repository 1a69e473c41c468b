"""Run a command, report its errors on stderr, and choose its exit status."""

import argparse
import atexit
import os
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import closing
from typing import Any

from nask_cli.plugins import freeze_objects_at_exit, import_plugin
from nask_core.errors import InputError, ModelError, SetupError, summarize_error
from nask_core.opencv import check_opencv

EXIT_PARTIAL_FAILURE = 1
EXIT_USAGE_ERROR = 2
EXIT_INTERRUPTED = 130


def print_error(program: str, message: object) -> None:
    """Print `message` as one line on stderr, prefixed with the name of `program`."""
    # A file name may contain a line break or terminal escape sequences.
    text = ''.join(character if character.isprintable() else ascii(character)[1:-1] for character in str(message))
    print(f'{program}: {text}', file=sys.stderr)


def iterate_records(program: str, outcomes: Any) -> Iterator[tuple[Any, dict[str, Any]]]:
    """Yield the source and written record of each success in `outcomes`, and print each failure as `program`."""
    with closing(outcomes):
        for source, _, result in outcomes:
            if isinstance(result, InputError):
                print_error(program, result)
            else:
                yield source, result


def choose_exit_status(success_count: int, source_count: int, output_directory: Any) -> int:
    """Return 0 if `success_count` equals `source_count` and `output_directory` is up to date, or else 1."""
    return EXIT_PARTIAL_FAILURE if success_count < source_count or output_directory.has_errors else 0


def run_command(parser: argparse.ArgumentParser, argv: Sequence[str] | None) -> int:
    """Parse `argv` with `parser`, then import and run the selected command, and return its exit status."""
    arguments = parser.parse_args(argv)
    os.environ.setdefault('OPENCV_LOG_LEVEL', 'SILENT')  # its decoders log each unknown TIFF tag
    # NumPy and OpenCV each start BLAS threads, which by default busy-wait for 0.1 s and slow down the other imports.
    os.environ.setdefault('OPENBLAS_THREAD_TIMEOUT', '20')  # log2 of the cycle count
    atexit.register(freeze_objects_at_exit)
    try:
        check_opencv()
        if 'plugin' in arguments:
            import_plugin(arguments.plugin)
        # Pillow warns about image sizes, which `check_image_size` limits, and about corrupt metadata.
        warnings.filterwarnings('ignore', module='PIL')
        return arguments.run(arguments)
    except KeyboardInterrupt:
        return EXIT_INTERRUPTED
    except (InputError, ModelError, SetupError) as error:
        print_error(parser.prog, error)
    except MemoryError as error:
        print_error(parser.prog, summarize_error(error))
    except OSError as error:
        # Read failures are raised as `InputError`, so an `OSError` concerns the output.
        print_error(
            parser.prog,
            f'cannot write to {arguments.out}: {error.strerror}' if error.strerror and 'out' in arguments else error,
        )
    return EXIT_USAGE_ERROR
