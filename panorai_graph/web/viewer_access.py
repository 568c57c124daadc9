"""A viser server that answers only its own page. Left alone, viser sends its scene to any page in the browser."""

import contextlib
import io
import socket
import sys
from collections.abc import Callable, Iterator
from typing import Any
from unittest.mock import patch

import viser
from websockets.asyncio.server import ServerConnection, serve
from websockets.http11 import Request, Response

from panorai_graph.errors import InputError
from panorai_graph.web.server import WRONG_NAME, is_ours

# viser's page is one file, which unpacks its own scripts, workers and WebAssembly.
POLICY = (
    "default-src 'self' data: blob: 'unsafe-inline' 'unsafe-eval'; "
    "form-action 'none'; base-uri 'none'; frame-ancestors 'none'"
)


class Unshared(viser.ViserServer):
    def request_share_url(self, verbose: bool = True) -> None:
        """viser would open a public tunnel when a page asks, with or without the button."""


@contextlib.contextmanager
def guarded_server(listener: socket.socket) -> Iterator[viser.ViserServer]:
    """It runs on `listener`, which must be on loopback, and prints nothing to stdout."""
    host, port = listener.getsockname()[:2]

    def guarded(handler: Any, *_: object, process_request: Callable[..., Response | None], **options: Any) -> serve:
        def answer(connection: ServerConnection, request: Request) -> Response | None:
            response = _refusal(connection, request, host) or process_request(connection, request)
            if response:
                response.headers["Content-Security-Policy"] = POLICY
            return response

        return serve(handler, sock=listener.dup(), process_request=answer, server_header=None, **options)

    # viser has no option for a socket or for a check of requests, so its one call to websockets is given both.
    with patch("websockets.asyncio.server.serve", side_effect=guarded) as call, _quiet():
        server = Unshared(host, port, verbose=False)
    try:
        if not call.called:
            raise InputError(
                f"viser {viser.__version__} cannot be closed to other web pages. Run: pip install viser==1.1.1"
            )
        with contextlib.redirect_stdout(sys.stderr):
            yield server
    finally:
        with _quiet():
            server.stop()


def _quiet() -> contextlib.redirect_stdout[io.StringIO]:
    return contextlib.redirect_stdout(io.StringIO())


def _refusal(connection: ServerConnection, request: Request, host: str) -> Response | None:
    named = ",".join(request.headers.get_all("Host"))
    if not is_ours(named, host):
        return connection.respond(400, WRONG_NAME)
    if "Upgrade" in request.headers and request.headers.get_all("Origin") != [f"http://{named}"]:
        return connection.respond(403, "Only this server's own page may connect.")
    if request.path != "/":
        # A query can make the page load another's scene, whose HTML would then run with this server's origin.
        response = connection.respond(303, "")
        response.headers["Location"] = "/"
        return response
    return None
