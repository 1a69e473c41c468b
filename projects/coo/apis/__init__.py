"""The inferencers, and the work behind the `coo` commands that requires torch or MMOCR."""

from coo.apis.inferencer import COOInferencer
from coo.apis.link_inferencer import LinkInferencer
from coo.apis.visualizer import LinkVisualizationHook, LinkVisualizer

__all__ = ['COOInferencer', 'LinkInferencer', 'LinkVisualizationHook', 'LinkVisualizer']
