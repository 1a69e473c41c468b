"""Romaji and English for sound effects."""
