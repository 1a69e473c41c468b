"""Backbones, which extract feature maps from images."""
