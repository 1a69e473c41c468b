"""Postprocessors, which convert maps into rectangles and polygons."""
