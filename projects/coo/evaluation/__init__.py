"""Registered metrics for links and stroke masks."""

from coo.evaluation.metrics import LinkMetric, StrokeMaskMetric

__all__ = ['LinkMetric', 'StrokeMaskMetric']
