"""Gaussian splats: the split, the first points, training, and links to objects."""
