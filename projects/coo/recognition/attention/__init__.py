"""The attention recognizer, the architecture of `coo-reader`."""

from coo.recognition.attention.canvas import CanvasCrop
from coo.recognition.attention.decoder import CoverageAttentionDecoder
from coo.recognition.attention.encoder import CanvasEncoder

__all__ = ['CanvasCrop', 'CanvasEncoder', 'CoverageAttentionDecoder']
