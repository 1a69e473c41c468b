"""Segment the strokes of sound effects."""

from coo.masking.segmenter import StrokeSegmenter

__all__ = ['StrokeSegmenter']
