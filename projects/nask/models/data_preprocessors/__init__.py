"""Data preprocessors, which prepare a batch for the network."""
