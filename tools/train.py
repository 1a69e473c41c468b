"""Runs MMOCR's train.py. `mim train nask` requires a script at this path."""

import runpy
from importlib import metadata

if __name__ == '__main__':
    runpy.run_path(str(metadata.distribution('mmocr').locate_file('mmocr/.mim/tools/train.py')), run_name='__main__')
