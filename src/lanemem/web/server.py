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
from lanemem.api.project import Project
from lanemem.errors import Damaged, LanememError, NotFound, TryLater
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


def serve_pages(project: Project, port: int, announce: Callable[[str], None]) -> None:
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
            make_app(project, token, port), log_level="warning", access_log=False, server_header=False
        )
        announce(f"http://127.0.0.1:{port}/?token={token}")
        uvicorn.Server(config).run(sockets=[listener])


def make_app(project: Project, token: str, port: int) -> Starlette:
    templates = _templates(project)
    cookie = f"lanemem-{port}"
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

    def route(path: str, page: pages.Page) -> Route:
        def endpoint(request: Request) -> Response:
            try:
                variables = page(project, {**request.query_params, **request.path_params})
            except LanememError as error:
                html = templates.get_template("error.html").render(message=str(error), page=page.__name__)
                return HTMLResponse(html, _status_for(error))
            template = templates.get_template(f"{page.__name__}.html")
            return HTMLResponse(template.render(variables, page=page.__name__))

        return Route(path, endpoint)

    routes = [route(path, page) for path, page in pages.ROUTES.items()]
    routes.append(Route("/style.css", lambda request: Response(style, media_type="text/css")))
    return Starlette(routes=routes, middleware=[Middleware(BaseHTTPMiddleware, dispatch=guard)])


def _status_for(error: LanememError) -> int:
    if isinstance(error, NotFound):
        return 404
    if isinstance(error, TryLater | Damaged):
        return 503
    return 400


def _templates(project: Project) -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=_printable,
    )
    templates.filters |= {
        "age": lambda written: times.age(times.parse(written)),
        "dollars": text.dollars,
        "line": text.one_line,
        "counted": text.count,
        "segment": lambda value: quote(value, safe=""),
        "duration": _duration,
    }
    templates.globals["viewer"] = project.identity
    return templates


def _printable(value: object) -> object:
    """Every value that a template puts out passes through here. Markup is a macro's own output."""
    if isinstance(value, str) and not isinstance(value, Markup):
        return text.printable(text.well_formed(value))
    return value


def _duration(seconds: float) -> str:
    if seconds < 10:
        return f"{seconds:.1f} s"
    if seconds < 90:
        return f"{seconds:.0f} s"
    if seconds < 5400:
        return f"{seconds / 60:.0f} min"
    return f"{seconds / 3600:.1f} h"
