"""Compares the accuracy and cost of detectors on one or more datasets, in one process."""
