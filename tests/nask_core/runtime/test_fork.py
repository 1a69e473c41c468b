import os
import subprocess
import sys
import zipfile

import pytest

FORK_PROGRAM = """
import os, signal, sys
from nask_core import Detector
from nask_core.io.inputs import list_sources

detector = Detector(short_side=160, threads=2)
(source,) = list_sources(sys.argv[1], 0)
expected = detector(source.read()).polygons
assert expected
for uses_detector in (False, True):
    if not (process_id := os.fork()):
        signal.alarm(60)
        sys.exit(uses_detector and detector(source.read()).polygons != expected)
    assert os.waitpid(process_id, 0)[1] == 0
assert detector(source.read()).polygons == expected
"""

pytestmark = pytest.mark.skipif(not hasattr(os, 'fork'), reason='needs os.fork')


def test_forked_child_detects_and_exits(badge, tmp_path):
    with zipfile.ZipFile(tmp_path / 'a.zip', 'w') as archive:
        archive.write(badge, 'a.jpg')
    subprocess.run([sys.executable, '-c', FORK_PROGRAM, tmp_path / 'a.zip'], check=True, timeout=180)
