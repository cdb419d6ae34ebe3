"""The server: its routes, and how a page's data or an action's outcome becomes an answer."""

from __future__ import annotations

import secrets
import socket
from collections import deque
from collections.abc import Callable, Iterator
from functools import partial
from importlib import resources
from itertools import islice
from urllib.parse import parse_qsl, quote

import uvicorn
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.base import BaseHTTPMiddleware
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response, StreamingResponse
from starlette.routing import Route

from lanemem import limits
from lanemem.api.project import Project
from lanemem.errors import Damaged, LanememError, NotFound, TryLater, describe
from lanemem.web import pages, rendering
from lanemem.web.actions import ACTIONS, Form
from lanemem.web.guard import Guard
from lanemem.web.visit import Visit

_FILES = {"style.css": "text/css", "live.js": "text/javascript"}
_LARGEST_FORM = limits.MIB
_OUTCOMES_KEPT = 50
_LINES_AT_ONCE = 1000
_COMPLAINTS = {404: "there is no page at this address.", 405: "this address does not take such a request."}


def serve_pages(project: Project, port: int, announce: Callable[[str], None], control: bool = False) -> None:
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
        app = make_app(project, token, port, control)
        config = uvicorn.Config(app, log_level="warning", access_log=False, server_header=False)
        announce(f"http://127.0.0.1:{port}/?token={token}")
        uvicorn.Server(config).run(sockets=[listener])


def make_app(project: Project, token: str, port: int, control: bool = False) -> Starlette:
    site = _Site(project, control)
    routes = [Route(path, partial(site.page, page)) for path, page in pages.ROUTES.items()]
    routes += [Route(path, partial(site.text, lines)) for path, lines in pages.TEXT_ROUTES.items()]
    routes += [Route(f"/{name}", partial(_packaged, name)) for name in _FILES]
    routes.append(Route("/actions/{action}", site.action, methods=["POST"]))
    return Starlette(
        routes=routes,
        middleware=[Middleware(BaseHTTPMiddleware, dispatch=Guard(token, port))],
        exception_handlers=dict.fromkeys((HTTPException, LanememError, OSError), site.error),
    )


class _Site:
    def __init__(self, project: Project, has_control: bool) -> None:
        self._project = project
        self._has_control = has_control
        self._templates = rendering.templates(project.identity, has_control)
        # What actions had to say, by a key in the address. So no link can put words on the page.
        self._outcomes: deque[tuple[str, str]] = deque(maxlen=_OUTCOMES_KEPT)

    def page(self, page: pages.Page, request: Request) -> Response:
        visit = self._visit(request)
        if self._has_control and page in (pages.overview, pages.inbox):
            visit.part(visit.project.inbox.unread, None)  # Takes in the inbox file, to be acknowledged.
        outcome = dict(self._outcomes).get(request.query_params.get("done", ""))
        return self._html(page.__name__, visit, page(visit) | {"outcome": outcome})

    def text(self, read: Callable[[Visit], Iterator[str]], request: Request) -> Response:
        return StreamingResponse(_in_chunks(read(self._visit(request))), media_type="text/plain")

    def error(self, request: Request, error: Exception) -> Response:
        message = describe(error)
        if isinstance(error, HTTPException):
            message = _COMPLAINTS.get(error.status_code, error.detail)
        return self._html("error", self._visit(request), {"message": message}, _status_for(error))

    async def action(self, request: Request) -> Response:
        if request.path_params["action"] not in ACTIONS:
            raise HTTPException(404)
        if not self._has_control:
            raise HTTPException(403, "this page only reads. Start it with `lanemem serve --control` to act.")
        body = b""
        async for chunk in request.stream():
            body += chunk
            if len(body) > _LARGEST_FORM:
                raise limits.too_long("the form", _LARGEST_FORM)
        # A browser sends each line break of a text as two characters.
        fields = parse_qsl(body.decode(errors="replace"), keep_blank_values=True)
        form = Form({name: value.replace("\r\n", "\n") for name, value in fields})
        return await run_in_threadpool(self._act, request, form)

    def _act(self, request: Request, form: Form) -> Response:
        name, visit = request.path_params["action"], self._visit(request)
        back = _local_address(form.get("back", "/"))
        asking: pages.Variables = {"name": name, "form": form, "here": back, "refusal": None}
        if ACTIONS[name].question and not form.get("confirmed"):
            return self._html("action", visit, asking)
        notices: list[str] = []
        try:
            said = ACTIONS[name].do(self._project.with_notices(notices.append), form)
        except (LanememError, OSError) as error:  # The form comes back, with what was typed.
            return self._html("action", visit, asking | {"refusal": describe(error)}, _status_for(error))
        key = secrets.token_hex(6)
        self._outcomes.append((key, " ".join([said, *(f"Note: {notice}" for notice in notices)])))
        separator = "&" if "?" in back else "?"
        return RedirectResponse(f"{back}{separator}done={key}", 303)

    def _visit(self, request: Request) -> Visit:
        path = quote(request.scope["path"], errors="replace")
        return Visit(self._project, path, dict(request.query_params), request.path_params)

    def _html(self, name: str, visit: Visit, variables: pages.Variables, status: int = 200) -> Response:
        common = {"page": name, "here": visit.link(), "problems": visit.problems, "outcome": None}
        return HTMLResponse(self._templates.get_template(f"{name}.html").render(common | variables), status)


def _local_address(address: str) -> str:
    """The front page in place of an address that a browser could take for another site's."""
    if not address.startswith("/") or address.startswith(("//", "/\\")) or not address.isprintable():
        return "/"
    return address


def _packaged(name: str, request: Request) -> Response:
    return Response(resources.files(__package__).joinpath(name).read_bytes(), media_type=_FILES[name])


def _in_chunks(lines: Iterator[str]) -> Iterator[str]:
    while chunk := list(islice(lines, _LINES_AT_ONCE)):
        yield "".join(f"{rendering.plain(line)}\n" for line in chunk)


def _status_for(error: Exception) -> int:
    if isinstance(error, HTTPException):
        return error.status_code
    if isinstance(error, NotFound):
        return 404
    if isinstance(error, TryLater | Damaged | OSError):
        return 503
    return 400
