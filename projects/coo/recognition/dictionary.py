"""COO's charset for MMOCR's decoders."""

from typing import Any

from mmocr.models.common.dictionary import Dictionary
from mmocr.registry import TASK_UTILS

from nask_core.comics.charset import COO_DICTIONARY


@TASK_UTILS.register_module()
class COODictionary(Dictionary):
    """Load the packaged COO charset as an MMOCR `Dictionary`, so that a config needs no path.

    Args:
        **options: Arguments of MMOCR's `Dictionary` other than `dict_file`.
    """

    def __init__(self, **options: Any) -> None:
        super().__init__(str(COO_DICTIONARY), **options)
