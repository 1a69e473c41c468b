"""Pipeline transforms: loading, augmentation and target generation."""
