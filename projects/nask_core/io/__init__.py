"""Input discovery, image decoding, text parsing and atomic file writes."""
