"""NASK for MMOCR. Importing this package registers its modules in `mmocr.registry`."""

from nask.compat import apply_patches

apply_patches()  # before anything imports MMOCR's models or datasets

from nask import datasets, engine, evaluation, models  # noqa: E402
from nask.apis import NASKInferencer  # noqa: E402

__all__ = ['NASKInferencer', 'datasets', 'engine', 'evaluation', 'models']
