"""From photos to poses and tracks."""
