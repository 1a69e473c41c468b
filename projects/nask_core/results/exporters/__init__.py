"""Formats derived from page records: the report, an ICDAR submission, LabelMe and LabelPlus."""
