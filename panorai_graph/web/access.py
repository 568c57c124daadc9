"""Who may ask: the checks of Host, Origin and the token, and the headers that confine a page."""

import secrets
from collections.abc import Awaitable, Callable
from urllib.parse import parse_qs, urlencode

from fastapi import Request, Response
from fastapi.responses import HTMLResponse, PlainTextResponse, RedirectResponse

from panorai_graph.web.server import WRONG_NAME, is_ours

MOST_BYTES = 100_000  # of a request's body
HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "private, no-cache",
}
Next = Callable[[Request], Awaitable[Response]]


class Gate:
    """`login` gives the page that asks for the token, after a wrong one or not."""

    def __init__(self, host: str, token: str | None, login: Callable[[bool], str]) -> None:
        self._host, self._token, self._login = host.lower(), token, login
        # Cookies ignore ports, so each server has a cookie of its own. It never holds the token.
        self._cookie, self._pass = f"panorai-{secrets.token_hex(4)}", secrets.token_urlsafe(32)

    async def __call__(self, request: Request, call_next: Next) -> Response:
        response = self._refusal(request) or await self._admission(request) or await call_next(request)
        response.headers.update(HEADERS)
        return response

    def _refusal(self, request: Request) -> Response | None:
        host = request.headers.get("host", "")
        if not is_ours(host, self._host):
            return PlainTextResponse(WRONG_NAME, 400)
        if request.method in ("GET", "HEAD"):
            return None
        if request.headers.get("origin") not in (f"http://{host}", f"https://{host}"):
            return PlainTextResponse("Only this server's own pages may send that.", 403)
        if not (length := request.headers.get("content-length", "")).isdecimal() or int(length) > MOST_BYTES:
            return PlainTextResponse(f"A request must state its length, of at most {MOST_BYTES} bytes.", 413)
        return None

    async def _admission(self, request: Request) -> Response | None:
        """None for a visitor who may go on."""
        if self._token is None or request.scope["path"].startswith("/static/"):
            return None
        offered = request.query_params.get("token")
        if request.method == "POST" and request.headers.get("content-type") == "application/x-www-form-urlencoded":
            offered = parse_qs((await request.body()).decode(errors="replace")).get("token", [""])[0]
        if offered is None:
            known = _same(request.cookies.get(self._cookie, ""), self._pass)
            if known or _same(request.headers.get("authorization", ""), f"Bearer {self._token}"):
                return None
        if offered is None or not _same(offered, self._token):
            return HTMLResponse(self._login(offered is not None), 401)
        rest = urlencode([pair for pair in request.query_params.multi_items() if pair[0] != "token"])
        page = request.scope["path"].strip("/")
        response = RedirectResponse("/" + page * page.isalpha() + f"?{rest}" * bool(rest), 303)
        response.set_cookie(self._cookie, self._pass, httponly=True, samesite="lax")
        return response


def _same(a: str, b: str) -> bool:
    return secrets.compare_digest(a.encode(), b.encode())
