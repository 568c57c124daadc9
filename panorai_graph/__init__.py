"""From 360° photos to an asset register, in a versioned graph."""

from panorai_graph.errors import InputError, PanoraiError, QueryError, SiteError, StageError
from panorai_graph.site import Depth, Site, open

__all__ = ["Depth", "InputError", "PanoraiError", "QueryError", "Site", "SiteError", "StageError", "open"]
