"""Comic sound effects (COO). Importing this package registers its types, and `nask`'s, in `mmocr.registry`."""

import nask  # noqa: F401  # applies the compatibility patches before MMOCR is imported

# isort: split
from coo import datasets, detection, evaluation, linking, masking, recognition, synth
from coo.apis import COOInferencer, LinkInferencer

__all__ = [
    'COOInferencer',
    'LinkInferencer',
    'datasets',
    'detection',
    'evaluation',
    'linking',
    'masking',
    'recognition',
    'synth',
]
