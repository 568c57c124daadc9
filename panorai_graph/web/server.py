"""`serve`: checks the address, and runs the pages on it. This module imports without the `web` extra."""

import contextlib
import errno
import ipaddress
import socket
import sys
from importlib.util import find_spec
from urllib.parse import urlsplit

from panorai_graph.errors import InputError
from panorai_graph.site import Site

SHORTEST_TOKEN = 8
WRONG_NAME = "This server is not known by that name. Use the address that `serve` printed."


def serve(site: Site, host: str, port: int, token: str | None) -> None:
    if not (find_spec("fastapi") and find_spec("uvicorn")):
        raise InputError("`serve` needs FastAPI and uvicorn. In a clone, run: pip install '.[web]'")
    if token is not None and len(token) < SHORTEST_TOKEN:
        raise InputError(f"That token is easy to guess. Give one of at least {SHORTEST_TOKEN} characters.")
    if token is None and not is_loopback(host):
        raise InputError(f"Other machines could reach the site on {host!r}. Give --token too, or leave out --host.")
    with listen(host, port) as listener:
        import uvicorn

        from panorai_graph.web.application import application

        app = application(site, host, token)
        _ = app.state.editions.get(None).sheets  # read now, so that the first page need not
        # A request's address may hold the token, so none is logged.
        config = uvicorn.Config(
            app,
            log_level="warning",
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_graceful_shutdown=2,
        )
        announce(site, host, listener)
        with contextlib.suppress(KeyboardInterrupt):
            uvicorn.Server(config).run([listener])


def announce(site: Site, host: str, listener: socket.socket) -> None:
    name = socket.gethostname() if host in ("0.0.0.0", "::") else f"[{host}]" if ":" in host else host
    address = f"http://{name}:{listener.getsockname()[1]}/"
    print(f"Serving {site.path.name} at {address} until Ctrl-C.", file=sys.stderr, flush=True)


def is_ours(header: str, host: str) -> bool:
    """Whether a request's Host header names the server that listens on `host`.

    Another site can point its own name at this machine, and its scripts could then read the answers.
    """
    try:
        name = urlsplit(f"//{header}").hostname or ""
        if is_loopback(name) or is_loopback(host):
            return is_loopback(name)
        own = socket.gethostname().lower()
        return name in (host, own, f"{own}.local") or bool(ipaddress.ip_address(name))
    except ValueError:
        return False


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def listen(host: str, port: int) -> socket.socket:
    if not 0 <= port <= 65535:
        raise InputError(f"{port} is not a port. Give one up to 65535, or 0 for any free one.")
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise InputError(f"Port {port} is in use. Give another with --port, or 0 for any free one.") from error
        raise InputError(f"Cannot listen on {host!r}: {error.strerror}. Check --host and --port.") from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or each small answer waits 40 ms for an ACK
    return listener
