"""Serving the page, and looking at it."""

import socket
import threading
import urllib.error
import urllib.request
from urllib.parse import urlencode

import uvicorn

from lanemem import Project
from lanemem.web.server import make_app
from support import eventually

TOKEN = "secret"

# The texts whose contrast with what lies behind them is less than WCAG AA asks.
FAINT_TEXTS = """() => {
  const pen = document.createElement("canvas").getContext("2d", {willReadFrequently: true});
  const brightness = (colours) => {
    for (const colour of colours) { pen.fillStyle = colour; pen.fillRect(0, 0, 1, 1); }
    const [r, g, b] = [...pen.getImageData(0, 0, 1, 1).data].map((value) => value / 255)
      .map((value) => (value <= 0.04045 ? value / 12.92 : ((value + 0.055) / 1.055) ** 2.4));
    return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
  };
  const faint = [];
  for (const element of document.body.querySelectorAll("*")) {
    const hasText = [...element.childNodes].some((node) => node.nodeType === 3 && node.data.trim());
    if (!(hasText || element.placeholder) || !element.checkVisibility()) continue;
    const layers = [];
    for (let one = element; one; one = one.parentElement)
      layers.unshift(getComputedStyle(one).backgroundColor);
    const style = getComputedStyle(element, element.placeholder ? "::placeholder" : null);
    const ink = element instanceof SVGElement ? style.fill : style.color;
    const [back, front] = [brightness(["white", ...layers]), brightness([ink])];
    if (Math.max(back, front) / Math.min(back, front) < 4.5) faint.push(element.outerHTML.slice(0, 80));
  }
  return faint;
}"""
# What reaches out of the window or of its card.
TOO_WIDE = """() => [...document.body.querySelectorAll("*")].filter((element) => {
  const limit = element.parentElement.closest(".card")?.getBoundingClientRect().right ?? innerWidth;
  return element.getBoundingClientRect().right > limit + 1;
}).map((element) => element.outerHTML.slice(0, 80))
  .concat(document.documentElement.scrollWidth > innerWidth ? ["the page"] : [])"""


class Site:
    """A server in this process."""

    def __init__(self, control):
        self.project = Project()
        self._listener = socket.create_server(("127.0.0.1", 0))
        port = self._listener.getsockname()[1]
        self.origin = f"http://127.0.0.1:{port}"
        app = make_app(self.project, TOKEN, port, control)
        self._server = uvicorn.Server(uvicorn.Config(app, log_config=None))
        self._thread = threading.Thread(target=self._server.run, args=([self._listener],))
        self._thread.start()
        eventually(lambda: self._server.started)

    def link(self, path):
        return f"{self.origin}{path}{'&' if '?' in path else '?'}token={TOKEN}"

    def post(self, action, headers=None, **fields):
        """As the page's own form would, unless the headers say otherwise. None leaves one out."""
        own = {"Origin": self.origin, "Cookie": f"lanemem-{self.origin.rpartition(':')[2]}={TOKEN}"}
        given = {name: value for name, value in (own | (headers or {})).items() if value}
        return get(f"{self.origin}/actions/{action}", data=urlencode(fields).encode(), headers=given)

    def close(self):
        self._server.should_exit = True
        self._thread.join()
        self._listener.close()
        self.project.close()


def get(url, **options):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with opener.open(urllib.request.Request(url, **options)) as response:
            return response.status, response.read().decode()
    except urllib.error.HTTPError as error:
        return error.code, error.read().decode()


def text_of(page):
    return page.locator("main").inner_text()
