"""Detectors, which connect the other modules."""
