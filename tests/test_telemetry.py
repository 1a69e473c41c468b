"""nask opens no network connection, and disables ONNX Runtime's telemetry before any route imports it."""

import os
import socket
import subprocess
import sys
from importlib.util import find_spec

import pytest
from PIL import Image

PRINT_SETTING_AT_IMPORT = """
import os, sys

class ImportProbe:
    def find_spec(self, name, *arguments):
        if name == 'onnxruntime':
            print(os.environ.get('ORT_DISABLE_TELEMETRY'), flush=True)
            os._exit(0)

sys.meta_path.insert(0, ImportProbe())
"""
# The hook exits before the call happens, so no handler in a library can hide it. It does not see native code, whose
# telemetry leaves a device identifier in HOME.
EXIT_ON_NETWORK_ACCESS = """
import os, sys

def exit_on_network_access(event, arguments):
    if event.startswith(('socket.connect', 'socket.send', 'socket.getaddrinfo', 'socket.gethostby', 'socket.getname')):
        print('network access:', event, arguments, file=sys.stderr, flush=True)
        os._exit(3)

sys.addaudithook(exit_on_network_access)
"""
USE_COMMANDS_AND_CLASSES = """
from nask_cli import coo_command, nask_command
from nask_core import ComicReader, Detector, Linker, SceneReader

def run_command(command_line):
    program, *arguments = command_line.split()
    assert {'coo': coo_command, 'nask': nask_command}[program].main(arguments) == 0, command_line

run_command('nask detect photo.pdf --short-side 320 --out detected')
run_command('nask score detected/preds detected/preds')
run_command('coo read page.png --masks --out comic')
run_command('coo link comic/preds --out linked')
run_command('coo export comic --to labelme')
assert Detector(short_side=320)('photo.jpg').polygons
assert ComicReader()('page.png').words
assert Linker()({'det_polygons': [[9, 9, 39, 9, 39, 39], [60, 9, 90, 9, 90, 39]], 'rec_texts': ['a', 'b']})['words']
"""
USE_READ_EXTRA = """
run_command('nask read photo.jpg --short-side 320 --out read')
assert SceneReader(short_side=320)('photo.jpg').text
"""


def run_program(program, directory):
    """Run `program` in `directory`, with `directory/home` as HOME and no setting that redirects or disables writes."""
    (home := directory / 'home').mkdir()
    environment = {name: value for name, value in os.environ.items() if not name.startswith(('ORT_', 'XDG_', 'MPL'))}
    environment.update(HOME=str(home), USERPROFILE=str(home))
    return subprocess.run(
        [sys.executable, '-c', program], env=environment, cwd=directory, capture_output=True, text=True
    )


@pytest.mark.one_stack
def test_commands_and_classes_use_neither_network_nor_home(badge, tmp_path):
    for name in ('photo.jpg', 'photo.pdf'):
        Image.open(badge).save(tmp_path / name)
    Image.open(badge.parents[1] / 'comic' / 'page.png').save(tmp_path / 'page.png')
    program = EXIT_ON_NETWORK_ACCESS + USE_COMMANDS_AND_CLASSES + (USE_READ_EXTRA if find_spec('rapidocr') else '')
    process = run_program(program, tmp_path)
    assert process.returncode == 0, process.stderr
    assert list((tmp_path / 'home').rglob('*')) == []


def test_audit_hook_detects_connection(tmp_path):
    with socket.create_server(('127.0.0.1', 0)) as server:
        statement = f'import socket; socket.socket().connect({server.getsockname()})'
        process = run_program(EXIT_ON_NETWORK_ACCESS + statement, tmp_path)
    assert process.returncode == 3 and 'network access: socket.connect' in process.stderr


@pytest.mark.parametrize(
    'statement',
    [
        'from nask_core import Detector; Detector()',
        'from nask_core import SceneReader; SceneReader()',
        'import nask; import onnxruntime',
        "from nask_cli.nask_command import main; main(['detect', '.'])",
    ],
)
def test_telemetry_is_disabled_before_onnxruntime_is_imported(statement, tmp_path):
    process = run_program(PRINT_SETTING_AT_IMPORT + statement, tmp_path)
    assert process.stdout.strip() == '1', process.stderr
