"""`serve --3d`: checks the address, and runs the 3-D view on it. This module imports without the `3d` extra."""

import contextlib
import logging
import time
from importlib.util import find_spec

from panorai_graph.errors import InputError
from panorai_graph.site import Site
from panorai_graph.web.server import announce, is_loopback, listen

log = logging.getLogger(__name__)


def serve(site: Site, host: str, port: int, token: str | None = None) -> None:
    if token is not None:
        raise InputError("The 3-D view cannot ask for a token. Leave out --token, and unset PANORAI_GRAPH_TOKEN.")
    if not find_spec("viser"):
        raise InputError("`serve --3d` needs viser. In a clone, run: pip install '.[3d]'")
    if not is_loopback(host):
        raise InputError(
            f"The 3-D view has no token, so other machines could read the site on {host!r}. Leave out --host, "
            f"and reach it through a tunnel: ssh -L {port or 'PORT'}:localhost:{port or 'PORT'} MACHINE"
        )
    with listen(host, port) as listener, contextlib.suppress(KeyboardInterrupt):
        from panorai_graph.web.viewer_access import guarded_server
        from panorai_graph.web.viewer_scene import NO_SPLAT, Viewer, places_of

        site = site.at(site.version)  # so that a run meanwhile cannot take away what the menu offers
        places = places_of(site)
        with guarded_server(listener) as server:
            Viewer(server, site, places)
            announce(site, host, listener)
            if not any(place.splat for place in places.values()):
                log.warning(NO_SPLAT)
            while True:
                time.sleep(3600)
