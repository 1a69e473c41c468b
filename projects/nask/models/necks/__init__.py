"""The neck and its attention modules."""
