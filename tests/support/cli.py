"""Helpers that run commands and inspect their output files."""

import os
import runpy
import subprocess
import sys
from functools import partial
from importlib.resources import files
from pathlib import Path
from unittest.mock import patch


def run_script(name, *arguments):
    """Run the installed script `name` with `arguments` in a subprocess, assert that it succeeds, and return stdout."""
    bin_directory = Path(sys.executable).parent
    environment = {**os.environ, 'PATH': f'{bin_directory}{os.pathsep}{os.environ["PATH"]}'}
    result = subprocess.run(
        [bin_directory / name, *map(str, arguments)], env=environment, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stdout[-3000:] + result.stderr[-6000:]
    return result.stdout


run_mim = partial(run_script, 'mim')


def run_mmocr_tool(name, *arguments):
    """Run the script behind `mim <name>` with `arguments` in this process, which has already imported torch."""
    script = str(files('mmocr') / '.mim' / 'tools' / f'{name}.py')
    with patch.object(sys, 'argv', [script, *map(str, arguments)]), patch.dict(os.environ):  # it sets LOCAL_RANK
        runpy.run_path(script, run_name='__main__')


def list_output_files(directory='results'):
    """Return the sorted relative paths of all non-hidden files under `directory`."""
    return sorted(path.relative_to(directory).as_posix() for path in Path(directory).rglob('[!.]*') if path.is_file())
