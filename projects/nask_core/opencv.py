"""Check that OpenCV can be imported."""

from importlib import import_module
from importlib.util import find_spec

from nask_core.errors import SetupError


def check_opencv() -> None:
    """Import `cv2`, or raise a `SetupError` with the command that installs it or its system libraries."""
    try:
        import_module('cv2')
    except ImportError as error:
        if find_spec('cv2') is None:
            raise SetupError('OpenCV is not installed. Run: pip install opencv-python-headless') from None
        if 'libGL' not in str(error) and 'libg' not in str(error) and 'libxcb' not in str(error):
            raise
        raise SetupError(
            f'OpenCV lacks a system library ({str(error).split(":")[0]}). Run: apt-get install libgl1 libglib2.0-0, '
            'or: pip install --force-reinstall --no-deps opencv-python-headless'
        ) from None
