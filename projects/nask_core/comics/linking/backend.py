"""The linking backend: its protocol, its ONNX Runtime implementation, and the function that selects one."""

import os
from collections.abc import Sequence
from functools import cached_property
from typing import Protocol

import numpy as np

from nask_core import zoo
from nask_core.comics.charset import Charset
from nask_core.comics.linking.lexicon import Lexicon
from nask_core.comics.linking.problem import LinkProblem
from nask_core.runtime.executor import count_usable_cores
from nask_core.runtime.onnx_model import OnnxModel
from nask_core.structures.page import Chain, Page

COUNTS_KEY = 'counts'  # the ONNX metadata entry that holds the lexicon


class LinkingBackend(Protocol):
    """A linker, on ONNX Runtime or on torch."""

    workers: int  # the number of threads that may call `predict_links` concurrently

    def prepare_page(self, page: Page) -> Page:
        """Return `page` with the inputs that this linker requires, or raise `UnsupportedPageError`."""

    def predict_links(self, pages: Sequence[Page]) -> list[list[Chain]]:
        """Return the raw links of each of `pages`."""


class OnnxLinkingBackend:
    """A `LinkingBackend` on ONNX Runtime. `model` is a file from `nask export`; the default is `coo-linker`."""

    def __init__(self, model: str | os.PathLike | None = None) -> None:
        self.onnx_model = OnnxModel(model, zoo.LINKING, threads=1)  # the graph is too small to parallelize
        self.workers = count_usable_cores()
        with self.onnx_model.translate_errors():
            settings = self.onnx_model.settings
            self.charset = Charset(characters=settings['characters'])
            self.neighbor_count, self.threshold = int(settings['neighbours']), float(settings['threshold'])

    @cached_property
    def lexicon(self) -> Lexicon:
        """Return the lexicon. It is parsed on first use, because many pages have no pairs to score."""
        with self.onnx_model.translate_errors():
            return Lexicon(dict(self.onnx_model.load_table(COUNTS_KEY)))

    def prepare_page(self, page: Page) -> Page:
        """Return `page` unchanged: polygons and texts are all that this linker requires."""
        return page

    def predict_links(self, pages: Sequence[Page]) -> list[list[Chain]]:
        """Return the links of each of `pages`."""
        problem = LinkProblem(pages, self.charset, self.neighbor_count)
        has_pairs = len(problem.pairs.first) > 0
        scores = self.onnx_model.graph(**problem.build_inputs(self.lexicon))['scores'] if has_pairs else ()
        return problem.decode_links(np.asarray(scores), self.threshold)


def build_linking_backend(
    model: str | os.PathLike | LinkingBackend | None = None,
    weights: str | os.PathLike | None = None,
    device: str | None = None,
    *,
    torch_factory: zoo.TorchFactory | None = None,
    prefer_torch: bool = False,
) -> LinkingBackend:
    """Return the backend for `model`, on ONNX Runtime or on torch.

    Args:
        model: A pretrained model's name, a config, a file from `nask export`, or a backend, which is returned as is.
        weights: A safetensors file or a training checkpoint.
        device: A torch device name, such as 'cuda'.
        torch_factory: Builds the torch backend from `model`, `weights` and `device`.
        prefer_torch: Whether a pretrained model also runs on torch.
    """
    return zoo.build_backend(zoo.LINKING, OnnxLinkingBackend, model, weights, device, torch_factory, prefer_torch)
