"""Text detection for photos and comics: preprocessing, backends, postprocessing and multi-scale inference."""
