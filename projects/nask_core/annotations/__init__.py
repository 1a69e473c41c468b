"""Annotation files in many formats: parsing, pairing with images, validation and conversion to MMOCR's JSON."""
