"""Polygons, ribbons and rotated rectangles as pure functions. Coordinates are pixels, y down."""
