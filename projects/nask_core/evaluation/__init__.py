"""Evaluation protocols for detection, word spotting, linking, stroke masks and end-to-end comic reading."""
