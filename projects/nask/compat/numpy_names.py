"""Restore the names that NumPy 2 removed, and that imgaug and MMOCR still use."""

import numpy as np


def restore_removed_aliases() -> None:
    """Define `np.int0` and `np.sctypes` if they are missing."""
    names = vars(np)
    names.setdefault('int0', np.intp)
    names.setdefault(
        'sctypes',
        {
            'int': [np.int8, np.int16, np.int32, np.int64],
            'uint': [np.uint8, np.uint16, np.uint32, np.uint64],
            'float': [np.float16, np.float32, np.float64, np.longdouble],
            'complex': [np.complex64, np.complex128, np.clongdouble],
            'others': [bool, object, bytes, str, np.void],
        },
    )
