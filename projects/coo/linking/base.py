"""The base class of linkers, and the hook that fits their statistics."""

from collections.abc import Sequence

from mmengine.hooks import Hook
from mmengine.model import BaseModel
from mmengine.runner import Runner
from mmocr.registry import HOOKS
from torch import Tensor

from nask_core.structures.page import Chain, LinkResult, Page


class BaseLinker(BaseModel):
    """A model that predicts which regions of a page form one word, and in which order."""

    def fit(self, pages: Sequence[Page]) -> None:
        """Estimate from the training `pages` the statistics that gradient descent does not learn. Idempotent."""
        raise NotImplementedError

    def validate_page(self, page: Page) -> None:
        """Raise `UnsupportedPageError` if `page` lacks a field that this linker requires."""

    def loss(self, pages: Sequence[Page]) -> dict[str, Tensor]:
        """Return the losses against the ground-truth links of `pages`."""
        raise NotImplementedError

    def predict(self, pages: Sequence[Page]) -> list[list[Chain]]:
        """Return the predicted links of each of `pages`, as chains of region indices."""
        raise NotImplementedError

    def forward(self, inputs: Sequence[Page], mode: str = 'predict') -> dict[str, Tensor] | list[LinkResult]:
        """Return the losses of the pages in `inputs` if `mode` is 'loss', or their results if it is 'predict'."""
        for page in inputs:
            self.validate_page(page)
        if mode == 'loss':
            return self.loss(inputs)
        if mode != 'predict':
            raise ValueError(f"mode must be 'loss' or 'predict', got {mode!r}")
        return [LinkResult(page, tuple(links)) for page, links in zip(inputs, self.predict(inputs), strict=True)]


@HOOKS.register_module()
class FitLinkerHook(Hook):
    """Call the linker's `fit` on the training set, after any checkpoint is loaded."""

    def before_train(self, runner: Runner) -> None:
        """Fit the model of `runner` to its training pages."""
        getattr(runner.model, 'module', runner.model).fit(runner.train_dataloader.dataset.pages)
