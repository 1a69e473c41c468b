"""Parsers of annotation formats. None executes its input, and each raises an input error for an invalid file."""
