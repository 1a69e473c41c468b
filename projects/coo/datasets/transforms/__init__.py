"""Crop and augment the samples of comic datasets."""
