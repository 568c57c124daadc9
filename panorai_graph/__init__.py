"""From 360° photos to an asset register, in a versioned graph."""

from importlib import import_module
from typing import TYPE_CHECKING

from panorai_graph.errors import InputError, PanoraiError, QueryError, SiteError, StageError

if TYPE_CHECKING:
    from panorai_graph.site import Depth, Site, models, open

__all__ = ["Depth", "InputError", "PanoraiError", "QueryError", "Site", "SiteError", "StageError", "models", "open"]


def __getattr__(name: str) -> object:
    """The store loads on first use, so that the kernels and networks import on a machine without DuckDB."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module("panorai_graph.site"), name)
