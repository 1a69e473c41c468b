"""Preprocessing, beam search, priors and the backend of `coo-reader`."""
