"""The losses of the heads and of the warp."""
