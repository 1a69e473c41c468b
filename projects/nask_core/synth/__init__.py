"""Render synthetic scene text and documents, and provide the font and random utilities of all text generators."""
