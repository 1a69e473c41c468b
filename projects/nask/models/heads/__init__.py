"""Heads, which predict maps from features."""
