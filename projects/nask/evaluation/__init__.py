"""Registered evaluation metrics."""

from nask.evaluation.metrics import (
    DetEvalMetric,
    IoUProtocolMetric,
    ThresholdSweepMetric,
    TIoUMetric,
    WordSpottingMetric,
)

__all__ = ['DetEvalMetric', 'IoUProtocolMetric', 'TIoUMetric', 'ThresholdSweepMetric', 'WordSpottingMetric']
