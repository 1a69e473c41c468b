import importlib.util
import subprocess
import sys

import pytest


@pytest.mark.skipif(importlib.util.find_spec('triton') is None, reason='needs triton')
def test_import_plugin_freezes_objects_without_leaking_triton():
    program = (
        'import atexit, gc, sys; from nask_cli.plugins import import_plugin\n'
        'atexit.register(print, "stderr is open", file=sys.stderr)\n'
        'import_plugin("coo")\n'
        'assert gc.isenabled() and gc.get_freeze_count() > 100_000 and "triton" not in sys.modules\n'
        'import triton'
    )
    stderr = subprocess.run([sys.executable, '-c', program], capture_output=True, text=True, check=True).stderr
    assert 'stderr is open' in stderr
    assert 'leaked' not in stderr
