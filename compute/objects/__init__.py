"""From tracks and class evidence to hypotheses and lasting objects."""
