"""The server: who is let in, and how a page's data becomes HTML."""

from __future__ import annotations

import secrets
import socket
from collections.abc import Awaitable, Callable
from importlib import resources
from urllib.parse import quote

import jinja2
import uvicorn
from markupsafe import Markup
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.middleware.base import BaseHTTPMiddleware
from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, Response
from starlette.routing import Route

from lanemem import text, times
from lanemem.access.session import Session
from lanemem.errors import Damaged, LanememError, NotFound, TryLater
from lanemem.memory.hits import Record
from lanemem.web import pages

_HEADERS = {
    # No script runs, whatever a stored text may hold, and nothing is loaded from elsewhere.
    "Content-Security-Policy": (
        "default-src 'none'; style-src 'self'; img-src data:; "
        "form-action 'self'; frame-ancestors 'none'; base-uri 'none'"
    ),
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
Page = Callable[[Session, dict[str, str]], Record]


def serve_pages(session: Session, port: int, announce: Callable[[str], None]) -> None:
    token = secrets.token_urlsafe(24)
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        raise LanememError(
            f"cannot listen on port {port}: {error.strerror}. Choose another, or leave --port out."
        ) from None
    with listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        port = listener.getsockname()[1]
        config = uvicorn.Config(
            make_app(session, token, port), log_level="warning", access_log=False, server_header=False
        )
        announce(f"http://127.0.0.1:{port}/?token={token}")
        uvicorn.Server(config).run(sockets=[listener])


def make_app(session: Session, token: str, port: int) -> Starlette:
    templates, cookie = _templates(session), f"lanemem-{port}"
    style = resources.files(__package__).joinpath("style.css").read_bytes()

    async def guard(request: Request, respond: Callable[[Request], Awaitable[Response]]) -> Response:
        given = request.query_params.get("token") or request.cookies.get(cookie, "")
        # A foreign name that resolves to loopback is how another site would read this one.
        if request.headers.get("host") not in (f"127.0.0.1:{port}", f"localhost:{port}"):
            response: Response = PlainTextResponse("This page answers only under its own address.", 403)
        elif not secrets.compare_digest(given.encode(errors="replace"), token.encode()):
            response = PlainTextResponse("Open the link that `lanemem serve` printed.", 403)
        else:
            response = await respond(request)
            response.set_cookie(cookie, token, httponly=True, samesite="strict")
        response.headers.update(_HEADERS)
        return response

    def route(path: str, page: Page) -> Route:
        def endpoint(request: Request) -> Response:
            try:
                name, status, data = (
                    page.__name__,
                    200,
                    page(session, {**request.query_params, **request.path_params}),
                )
            except LanememError as error:
                name, data = "error", {"message": str(error)}
                status = (
                    404
                    if isinstance(error, NotFound)
                    else 503
                    if isinstance(error, TryLater | Damaged)
                    else 400
                )
            return HTMLResponse(
                templates.get_template(f"{name}.html").render(data, page=page.__name__), status
            )

        return Route(path, endpoint)

    routes = [route(path, page) for path, page in pages.ROUTES.items()]
    routes.append(Route("/style.css", lambda request: Response(style, media_type="text/css")))
    return Starlette(routes=routes, middleware=[Middleware(BaseHTTPMiddleware, dispatch=guard)])


def _templates(session: Session) -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: (
            text.printable(text.well_formed(value))
            if isinstance(value, str) and not isinstance(value, Markup)
            else value
        ),
    )
    templates.filters |= {
        "age": lambda written: times.age(times.parse(written)),
        "dollars": text.dollars,
        "line": text.one_line,
        "counted": text.count,
        "segment": lambda value: quote(value, safe=""),
        "duration": pages.duration,
    }
    templates.globals["viewer"] = session.settings.identity.tags()
    return templates
