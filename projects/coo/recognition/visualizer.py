"""Visualization of recognition results, in a font that has kana."""

from typing import Any

from mmocr.registry import VISUALIZERS
from mmocr.visualization import TextRecogLocalVisualizer

from nask_core.visualization.fonts import FONT_PATH


@VISUALIZERS.register_module()
class KanaVisualizer(TextRecogLocalVisualizer):
    """Draw a crop and its text as `TextRecogLocalVisualizer` does, by default in a font that has kana.

    Args:
        name: Name of the visualizer instance.
        **kwargs: Other arguments of MMOCR's `TextRecogLocalVisualizer`.
    """

    def __init__(self, name: str = 'visualizer', **kwargs: Any) -> None:
        super().__init__(name, **{'font_properties': str(FONT_PATH), **kwargs})
