"""`lanemem serve`: who gets in, what they see, and that stored text stays text."""

import json
import re
import signal
import socket
from urllib.parse import quote, urlsplit

import psutil
import pytest

from lane_support import lane
from lanemem import Memory
from learning_support import INCIDENTS, NAME, cite, wrap
from support import LANEMEM, ask, run
from web_support import get

HOSTILE = "<script>document.title='hacked'</script><img src=//example.org/x>\"'\x1b[2J heron"


@pytest.fixture
def serve(spawn):
    def start(*arguments):
        process = spawn(LANEMEM, "serve", "--json", *arguments, stdout=-1, cold=True)
        process.url = urlsplit(json.loads(process.stdout.readline())["url"])
        process.link = lambda path: (
            f"http://{process.url.netloc}{path}{'&' if '?' in path else '?'}{process.url.query}"
        )
        return process

    return start


@pytest.fixture
def pages(repository, tmp_path):
    """A home in which every text is hostile, and the path of each page."""
    memory = Memory()
    refs = [memory.add(f"{text} {HOSTILE}", title=HOSTILE, tags=["<b>"]) for text in INCIDENTS[:2]]
    wrap(memory, {"name": NAME, "text": HOSTILE, "evidence": cite(*((ref, HOSTILE) for ref in refs))})
    memory.add(HOSTILE, replaces=refs[0])
    run("inbox", "post", HOSTILE, "--body", HOSTILE)
    run("loop", "open", HOSTILE)
    (tmp_path / "plan.toml").write_text(lane("api", "true", "false"))
    found = ask(
        "mega",
        "--plan",
        tmp_path / "plan.toml",
        "--command",
        'echo "$TEXT"; exit 1',
        "--max-attempts",
        1,
        env={"TEXT": HOSTILE},
        code=1,
    )["run"]
    return [
        "/",
        f"/runs/{found}",
        f"/runs/{found}/lanes/api",
        "/runs",
        "/inbox",
        "/search",
        f"/search?q={quote(HOSTILE)}",
        f"/memories/{quote(refs[0])}",
        "/lessons",
        f"/lessons/{NAME}",
        "/health",
    ]


def test_only_the_link_on_loopback_gets_in_and_nothing_is_changed(serve, pages):
    before, server = run("export", "--all").stdout, serve()
    assert [c.laddr.ip for c in psutil.Process(server.pid).net_connections() if c.status == "LISTEN"] == [
        "127.0.0.1"
    ]
    for path in [*pages, "/style.css", "/live.js"]:
        bare = f"http://{server.url.netloc}{path}"
        assert [
            get(bare)[0],
            get(server.link(path) + "x")[0],
            get(server.link(path), headers={"Host": "example.org"})[0],
        ] == [403] * 3
        status, html = get(server.link(path))
        assert status == 200 and not re.search("<script>|<img|\x1b", html)
        assert get(server.link(path), method="POST")[0] == 405
    assert [
        get(server.link(path))[0]
        for path in ("/memories/nope", "/runs/nope", f"{pages[1]}/lanes/..", "/search?since=x")
    ] == [404, 404, 404, 400]
    assert run("export", "--all").stdout == before
    server.send_signal(signal.SIGINT)
    assert server.wait() in (0, 130)


def test_the_page_keeps_to_what_its_viewer_may_see(serve, repository):
    refs = [Memory(agent="api").add("heron one", visibility="private"), Memory(user="ines").add("heron two")]
    found = ask("mega", "A heron", "--command", "lanemem lane pass", "--user", "ines")["run"]
    server = serve("--user", "omar")
    assert not any("heron" in get(server.link(path))[1] for path in ("/", "/search", "/inbox"))
    assert [
        get(server.link(path))[0] for path in (*(f"/memories/{quote(ref)}" for ref in refs), f"/runs/{found}")
    ] == [404] * 3


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_a_run_that_the_page_resumed_is_interrupted_when_the_server_ends(number, serve, start):
    found = start(lane("api", "true"), "sleep 100")
    found.stop()
    server = serve("--control")
    form = {"data": f"run={found.id}".encode(), "headers": {"Origin": f"http://{server.url.netloc}"}}
    get(server.link("/actions/resume"), **form)
    assert found.summary()["status"] == "running"
    server.send_signal(number)
    assert server.wait() == 128 + number and found.summary()["status"] == "interrupted"


def test_a_taken_port_is_named(repository):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "cannot listen" in run("serve", "--port", taken.getsockname()[1], code=1).stderr


def test_in_a_real_browser_stored_text_stays_text(serve, pages, visit):
    server, asked = serve("--control"), set()
    page = visit(server)
    page.on("request", lambda request: asked.add(urlsplit(request.url).netloc))
    page.get_by_role("link", name="Memory", exact=True).click()
    page.get_by_label("Query").fill("heron")
    page.get_by_role("button").click()
    assert "<script>" in page.locator(".hit").first.inner_text()
    assert "words" in page.locator(".explain").first.inner_text()
    for path in pages:
        assert page.goto(f"http://{server.url.netloc}{path}").ok and page.title().endswith("· lanemem")
        assert page.locator("main script, main img").count() == 0
    assert asked == {server.url.netloc}
