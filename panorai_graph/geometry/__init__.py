"""Sphere, cameras, poses, windows and triangulation, on arrays alone. Conventions: docs/geometry.md."""
