"""Leave-one-view-out folds."""
