"""Visualization of links for `mim test --show-dir`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from mmengine.dist import master_only
from mmengine.hooks import Hook
from mmengine.runner import Runner
from mmengine.visualization import Visualizer
from mmocr.registry import HOOKS, VISUALIZERS

from nask_core.structures.page import LinkResult
from nask_core.visualization.links import draw_links, read_background


@VISUALIZERS.register_module()
class LinkVisualizer(Visualizer):
    """Draw a page's ground-truth and predicted links side by side.

    Args:
        name: The instance's name.
        image: An initial RGB image.
        vis_backends: The configs of the backends that store the visualizations.
        save_dir: The backends' output directory. With None, nothing is stored.
        fig_save_cfg: Matplotlib figure options for saving.
        fig_show_cfg: Matplotlib figure options for showing.
    """

    @master_only
    def add_datasample(
        self,
        name: str,
        image: np.ndarray | None,
        data_sample: LinkResult,
        draw_gt: bool = True,
        draw_pred: bool = True,
        show: bool = False,
        wait_time: float = 0,
        step: int = 0,
    ) -> None:
        """Draw the links of `data_sample` over an RGB `image`, or over a blank page if that is None.

        Args:
            name, step: The name and the step that the visualization is stored under.
            draw_gt, draw_pred: Whether to draw the ground truth on the left and the prediction on the right.
            show, wait_time: Whether to show it in a window instead, and for how many seconds.
        """
        background = None if image is None else np.ascontiguousarray(image[..., ::-1])
        link_sets = [data_sample.page.links] * draw_gt + [data_sample.get_valid_links()] * draw_pred or [()]
        visualization = np.hstack([draw_links(data_sample.page, links, background) for links in link_sets])[..., ::-1]
        self.set_image(visualization)
        if show:
            self.show(visualization, win_name=name, wait_time=wait_time)
        else:
            self.add_image(name, visualization, step)


@HOOKS.register_module()
class LinkVisualizationHook(Hook):
    """Visualize each test page that has a ground-truth or a predicted link.

    Args:
        enable: Whether the hook is active. MMOCR's `--show` and `--show-dir` set it.
        **kwargs: Passed to `LinkVisualizer.add_datasample`, such as `show` and `draw_gt`.
    """

    def __init__(self, enable: bool = False, **kwargs: Any) -> None:
        self.enable = enable
        self.draw_options = kwargs

    def after_test_iter(
        self, runner: Runner, batch_idx: int, data_batch: Any = None, outputs: Sequence[LinkResult] = ()
    ) -> None:
        """Pass the pages of `outputs` to the visualizer of `runner`. `batch_idx` and `data_batch` are unused."""
        for result in outputs if self.enable else ():
            if result.links or result.page.links:
                background = read_background(result.page)
                image = None if background is None else background[..., ::-1]
                name = f'{result.page.book}_{result.page.index:03d}'
                runner.visualizer.add_datasample(name, image, result, **self.draw_options)
