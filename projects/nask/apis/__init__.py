"""MMOCR inferencers, model loading and the model zoo."""

from nask.apis import errors
from nask.apis.inferencer import NASKInferencer
from nask_core import zoo

__all__ = ['NASKInferencer', 'errors', 'zoo']
