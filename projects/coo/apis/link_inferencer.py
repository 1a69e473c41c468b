"""`LinkInferencer`: `Linker` for any linker's config, with results in MMOCR's format."""

import logging
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from mmengine.registry import init_default_scope

from coo.apis.backends import TorchLinkingBackend
from nask_core.comics.linker import Linker
from nask_core.comics.linking.backend import build_linking_backend
from nask_core.errors import InputError
from nask_core.io.inputs import to_input_iterable
from nask_core.results.page_sources import PageInput, plan_pages
from nask_core.runtime.executor import log_failures

logger = logging.getLogger('coo')


class LinkInferencer:
    """Link the fragments of split words.

    Args:
        model: A pretrained model's name, a config, or a file from `nask export`. The default is `coo-linker`.
        weights: A safetensors file or a training checkpoint. A pretrained model has its own.
        device: Such as 'cuda'. The pretrained model is too small to run faster on a GPU.
    """

    def __init__(
        self, model: str | os.PathLike | None = None, weights: str | os.PathLike | None = None, device: str = 'cpu'
    ) -> None:
        init_default_scope('mmocr')  # as MMOCR's inferencers do, for the caller's later registry lookups
        backend = build_linking_backend(model, weights, device, torch_factory=TorchLinkingBackend, prefer_torch=True)
        if isinstance(backend, TorchLinkingBackend):
            self.model = backend.model
        self.linker = Linker(backend)
        self.stream = self.linker.stream

    def __call__(
        self, inputs: PageInput | Iterable[PageInput], images: str | os.PathLike | None = None
    ) -> dict[str, list[dict[str, Any]]]:
        """Return `predictions`, with an entry for each page of `inputs`.

        A page that cannot be read is logged, and its entry has an `error` and no links. If no page can be read,
        `InputError` is raised.

        Args:
            inputs: The inputs of `coo link`, or dicts with `det_polygons` and `rec_texts`.
            images: The directory of the pages' images.
        """
        page_inputs: list[Any] = [inputs] if isinstance(inputs, Mapping) else [*to_input_iterable(inputs)]
        outcomes = self.stream(plan_pages(page_inputs, image_directory=Path(images) if images else None))
        return {
            'predictions': [
                {'error': str(result), 'links': [], 'words': []} if isinstance(result, InputError) else result.to_json()
                for *_, result in log_failures(outcomes, logger)
            ]
        }
