"""RoI sampling, feature extraction and targets for the second stage."""
