"""Who is let in, and what a browser may do with an answer."""

from __future__ import annotations

import secrets
from collections.abc import Awaitable, Callable

from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response

_HEADERS = {
    # Only the package's script runs, whatever a stored text may hold, and nothing is loaded from elsewhere.
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; connect-src 'self'; style-src 'self'; img-src data:; "
        "form-action 'self'; frame-ancestors 'none'; base-uri 'none'"
    ),
    # With `no-referrer`, a browser would hide a form's origin from this server too.
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


class Guard:
    def __init__(self, token: str, port: int) -> None:
        self._token = token
        self._cookie = f"lanemem-{port}"
        self._hosts = (f"127.0.0.1:{port}", f"localhost:{port}")

    async def __call__(self, request: Request, respond: Callable[[Request], Awaitable[Response]]) -> Response:
        if refusal := self._refusal(request):
            response: Response = PlainTextResponse(refusal, 403)
        else:
            response = await respond(request)
            response.set_cookie(self._cookie, self._token, httponly=True, samesite="strict")
        response.headers.update(_HEADERS)
        return response

    def _refusal(self, request: Request) -> str | None:
        host = request.headers.get("host")
        # A foreign name that resolves to loopback is how another site would read this one.
        if host not in self._hosts:
            return "This page answers only under its own address."
        given = request.query_params.get("token") or request.cookies.get(self._cookie, "")
        if not secrets.compare_digest(given.encode(errors="replace"), self._token.encode()):
            return "Open the link that `lanemem serve` printed."
        # A browser sends the cookie along from any page on another port of this machine.
        is_action = request.scope["path"].startswith("/actions/") and request.method == "POST"
        if is_action and request.headers.get("origin") != f"http://{host}":
            return "An action must come from this page itself."
        return None
