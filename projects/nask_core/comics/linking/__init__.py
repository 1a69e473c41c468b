"""Feature extraction, link decoding and the backend of `coo-linker`."""
