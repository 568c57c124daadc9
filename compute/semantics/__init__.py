"""Class evidence over the sphere."""
