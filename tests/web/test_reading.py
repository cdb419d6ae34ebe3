"""What the page shows, in Chromium."""

import json
import shutil
import time
from urllib.parse import quote

import pytest
from playwright.sync_api import expect

from lane_support import WRITE, commit, lane
from lanemem import Memory, Project, times
from lanemem.runs.database import RunDatabase
from lanemem.web import drawings
from learning_support import INCIDENTS, NAME, cite, wrap
from support import LANEMEM, append, eventually, messages, overwrite, run
from web_support import FAINT_TEXTS, TOO_WIDE, get, text_of

ERROR = "ZeroDivisionError: the tide is out"
LONG = "https://example.org/" + "unbroken" * 30
LONG_NAME = "a" + "verylong" * 7
# Whether the last words of the first box of output can be seen without scrolling it.
END_IS_IN_SIGHT = """(box) => {
  const [inner, outer] = [box.firstElementChild.getBoundingClientRect(), box.getBoundingClientRect()];
  return inner.height > outer.height && inner.bottom <= outer.bottom;
}"""


def waiting_for(name):
    return f'until test -f "$OUT/{name}"; do sleep 0.05; done'


def test_a_blocked_lane_shows_its_error_without_colour_codes_and_the_way_on(site, visit, start):
    noise = "for n in $(seq 900); do printf '\\033[32mtest %s passed\\033[0m\\r\\n' $n; done"
    commit({"check.sh": f"{noise}; printf '\\033[1;31m{ERROR}\\033[0m\\n'; exit 1"})
    found = start(lane("api", "sh check.sh") + lane("later", "true", after=["api"]), WRITE)
    found.wait()
    served = site()
    for path in ("/", f"/runs/{found.id}", f"/runs/{found.id}/lanes/api"):
        page = visit(served, path)
        need = page.locator(".need", has_text="api-1 is blocked")
        assert need.locator(".output").inner_text().endswith(ERROR)
        assert need.locator(".error").inner_text() == ERROR
        assert need.locator(".output").evaluate(END_IS_IN_SIGHT)
        assert f"lanemem lane unblock api --feature api-1 --run {found.id}" in need.inner_text()
        assert "[0m" not in text_of(page) and "x1b" not in text_of(page)
    assert "Set aside for api-1" in text_of(page) and "test 1 passed" not in text_of(page)
    page.get_by_role("link", name="The whole log").click()
    expect(page.locator("main")).to_have_count(0)
    page.wait_for_load_state()
    assert "\ntest 1 passed\n" in page.locator("body").inner_text()
    assert "It starts once these are merged: api" in text_of(visit(served, f"/runs/{found.id}/lanes/later"))


def test_the_first_screen_names_a_failed_set_up_and_leaves_old_remarks_out(site, start):
    served = site()
    start(lane("idle", "true"), "true").wait()
    assert "It made no changes" in get(served.link("/"))[1]
    broken = start(lane("api", "true"), WRITE, setup="echo no compiler; false")
    broken.wait()
    html = get(served.link("/"))[1]
    assert "It made no changes" not in html and "badge blocked" not in html
    assert "no compiler" in html and f"lanemem resume {broken.id}" in html


def test_pages_follow_a_run_and_keep_selection_focus_and_typing(site, visit, start, tmp_path):
    served = site(control=True)
    first, listed = visit(served), visit(served, "/runs")
    agent = f"echo first words; {waiting_for('more')}; echo later words; {waiting_for('end')}; {WRITE}"
    found = start(lane("api", "true") + lane("web", "true", after=["api"]), agent)
    expect(listed.locator(".runs .badge")).to_have_text("running")
    of_run, of_lane, pending = (
        visit(served, f"/runs/{found.id}{to}") for to in ("", "/lanes/api", "/lanes/web")
    )
    expect(pending.locator("h1 .badge")).to_have_text("pending")
    expect(of_lane.locator(".output")).to_contain_text("first words")
    of_lane.get_by_text("Tell…").click()
    of_lane.get_by_label("Your message").fill("Half a thought")
    of_lane.locator(".output pre").select_text()
    of_run.locator(".track a").last.focus()
    of_run.evaluate("getSelection().selectAllChildren(document.querySelector('main code'))")
    for page in (first, listed, of_run, of_lane, pending):
        page.evaluate("window.isTheSamePage = true")

    (tmp_path / "more").touch()
    expect(of_lane.locator(".output")).to_contain_text("later words")
    assert "first words" in of_lane.evaluate("getSelection().toString()")
    (tmp_path / "end").touch()
    for page in (pending, of_lane):
        expect(page.locator("h1 .badge")).to_have_text("merged")
    for badge in (listed.locator(".runs .badge"), first.locator(".runs .badge"), of_run.locator("h1 .badge")):
        expect(badge).to_have_text("passed")
    expect(of_run.locator(".events li").first).to_contain_text("run ended")
    assert of_run.evaluate("[getSelection().toString(), document.activeElement.text]") == [
        f"lanemem/run/{found.id}",
        "web",
    ]
    assert of_lane.get_by_label("Your message").input_value() == "Half a thought"
    assert all(page.evaluate("window.isTheSamePage") for page in (first, listed, of_run, of_lane, pending))
    # What was patched, step by step, is what a new visit gets.
    found.wait()
    fresh = visit(served, f"/runs/{found.id}")
    for part in (".timeline", ".columns", ".events"):
        eventually(lambda part=part: of_run.locator(part).inner_text() == fresh.locator(part).inner_text())
    served.close()
    expect(first.get_by_text("This page is out of date")).to_be_visible()


@pytest.mark.parametrize("control", [False, True])
def test_an_entry_of_the_inbox_file_shows_as_inbox_list_gives_it(control, site, visit, repository):
    path = repository / "memory/cron-inbox.md"
    path.parent.mkdir()
    with open(path, "a") as file:
        file.write(
            "\n## [2026-03-01 07:00] nightly -- Which key is right?\nThe old one, token=ghp_" + "a1B2" * 9
        )
    before, served = path.read_bytes(), site(control)
    shown = visit(served, "/inbox").locator("article").inner_text()
    assert "Which key is right?" in text_of(visit(served)) and (path.read_bytes() == before) != control
    [message] = messages()
    assert all(message[field] in shown for field in ("title", "body", "source")) and "a1B2a1B2" not in shown
    assert visit(served, "/inbox").locator("article").count() == 1


def test_a_pause_is_no_work(site, visit, start):
    found = start(lane("api", 'test -f "$OUT/once"'), "sleep 1")
    found.wait()
    run_folder, record, lanes = found.records()
    # As if all that had been an hour ago.
    with RunDatabase.open(run_folder) as database:
        record.started, record.ended = record.started - 3600, record.ended - 3600
        for attempt in lanes["api"].attempts:
            attempt.started, attempt.ended = attempt.started - 3600, attempt.ended - 3600
        database.save(record, lanes)
        for number, event in enumerate(database.events(), 1):
            event["at"] = times.iso_of_seconds(times.parse(event["at"]) / times.SECOND - 3600)
            database._rows("UPDATE events SET details = ? WHERE number = ?", json.dumps(event), number)
    found.answer("api")
    run("resume", found.id, code=1)
    page = visit(site(), f"/runs/{found.id}")
    assert page.locator(".tile", has_text="Time at work").inner_text().endswith(" s")
    assert "1 pause of 60 min, left out" in text_of(page)
    widths = [float(bar.get_attribute("width")[:-1]) for bar in page.locator(".track rect").all()]
    assert len(widths) == 2 and min(widths) > 3
    # Release 0.1.0 wrote no events.
    assert drawings.timeline(found.records(), [], time.time()).seconds < 90


def test_every_screen_fits_a_phone_has_contrast_and_reads_without_scripts(site, visit, start, home):
    memory = Memory(agent=LONG_NAME)
    refs = [memory.add(f"{text} {LONG}", title=LONG, tags=[LONG_NAME]) for text in INCIDENTS[:2]]
    wrap(memory, {"name": NAME, "text": LONG, "evidence": cite(*((ref, LONG) for ref in refs))})
    with Project() as project:
        project.inbox.post(LONG, LONG, needs_person=True, source=LONG_NAME)
    run("loop", "open", LONG)
    plan = lane(LONG_NAME, f"echo {LONG}; false") + lane("ask", "true").replace("Goal of ask", LONG)
    agent = f'echo {LONG} | tee "$LANEMEM_LANE"; test $LANEMEM_LANE != ask || lanemem lane ask {LONG}'
    found = start(plan + lane("fine", "true"), agent)
    found.wait()
    paths = [
        "/",
        "/runs",
        "/inbox",
        "/search",
        "/search?q=unbroken",
        "/lessons",
        f"/lessons/{NAME}",
        "/health",
    ]
    paths += [f"/runs/{found.id}{to}" for to in ("", f"/lanes/{LONG_NAME}", "/lanes/ask", "/lanes/fine")]
    paths += [f"/memories/{quote(refs[0])}", f"/runs/{LONG_NAME}"]
    colours = set()
    for scheme, served in (("light", site()), ("dark", site(control=True))):
        page = visit(served, color_scheme=scheme, viewport={"width": 375, "height": 700})
        colours.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
        for path in paths:
            page.goto(served.link(path))
            assert (page.evaluate(TOO_WIDE), page.evaluate(FAINT_TEXTS)) == ([], []), path
            assert f"<h1>{page.locator('h1').inner_text()[:4]}" in get(served.link(path))[1], path
    assert len(colours) == 2


def test_an_unreadable_line_is_a_warning(site, visit, repository):
    Memory().add("A heron", wait=True)
    served = site()
    page = visit(served, "/health")
    expect(page.locator("h1 .badge")).to_have_text("healthy")
    append(repository / ".git/lanemem", b"{not json\n")
    expect(page.locator("h1 .badge")).to_have_text("needs a look")
    expect(page.locator("main")).to_contain_text("lanemem dead list")
    assert "1 line of the queue" in text_of(visit(served))


def test_health_shows_redis_and_its_outage(redis_server, site, visit):
    Memory().add("A heron")
    run("drain")
    page = visit(site(), "/health")
    assert "This home keeps the stores of test. The stream holds 0 writes" in text_of(page)
    expect(page.locator("h1 .badge")).to_have_text("healthy")
    expect(page.locator("[data-key=runners]")).to_contain_text("lanemem runner")
    expect(page.locator(".tile", has_text="Unconfirmed").locator("b")).to_have_text("0")
    redis_server.kill()
    expect(page.locator("h1 .badge")).to_have_text("needs a look")
    expect(page.locator("p.alert", has_text="Redis:")).to_be_visible()


@pytest.mark.parametrize("agent", ["api", "main"])
def test_a_damaged_store_is_named_and_the_rest_is_shown(agent, site, visit, repository):
    memory = Memory()
    refs = [memory.add(text) for text in INCIDENTS[:2]]
    wrap(
        memory, {"name": NAME, "text": "Look first", "evidence": cite(*((ref, INCIDENTS[0]) for ref in refs))}
    )
    ref = Memory(agent="web").add("A heron")
    Memory(agent="api").add("An egret", wait=True)
    overwrite(repository / f".git/lanemem/stores/{agent}.sqlite", 0, 4096)
    Memory(agent=agent).add("It has to wait")
    served = site()
    page = visit(served)
    shown = {"/search": "A heron", f"/memories/{quote(ref)}": "A heron", "/lessons": NAME, "/health": "web"}
    for path, words in (shown | {"/": "No runs yet", "/inbox": "unread", f"/lessons/{NAME}": "Look"}).items():
        assert page.goto(served.link(path)).ok, path
        assert words in text_of(page) and f"{agent}.sqlite" in text_of(page), path


def test_a_damaged_run_is_named_and_long_lists_have_a_count_and_a_way_on(site, visit, start, repository):
    found = start(lane("api", "true"), WRITE)
    found.wait()
    folder = found.records().run.folder
    for number in range(22):
        shutil.copytree(folder, folder.with_name(f"20200101-0000{number:02}-abcdef0"))
    overwrite(folder.with_name("20200101-000000-abcdef0") / found.records().run.database.name, 0, 4096)
    home = repository / ".git/lanemem"
    append(home, *({"text": f"Heron number {number}", "agent": "bird"} for number in range(35)))
    append(home, *({"op": "message", "title": f"Note {number}"} for number in range(104)))
    served = site()
    page = visit(served, java_script_enabled=False)
    for path in ("/", "/runs", "/health"):
        page.goto(served.link(path))
        assert "20200101-000000-abcdef0" in page.locator(".alert").first.inner_text()
    lists = [
        ("/runs", ".runs li", 20, 22),
        ("/search?author=bird", ".hit", 30, 35),
        ("/search?q=heron", ".hit", 30, 35),
        ("/inbox", "article", 100, len(messages())),
    ]
    for path, row, on_a_screen, total in lists:
        page.goto(served.link(path))
        assert f"1 to {on_a_screen} of {total} " in text_of(page)
        rows = page.locator(row).all_inner_texts()
        page.get_by_role("link", name="Next").click()
        page.wait_for_url("**page=2")
        rows += page.locator(row).all_inner_texts()
        assert len(rows) == len(set(rows)) == total
    assert get(served.link("/runs?page=99"))[0] == 200 and get(served.link("/runs?page=x"))[0] == 400


def test_empty_screens_say_how_to_fill_them_and_an_unknown_address_has_the_menu(site, visit, repository):
    served = site()
    ways = {"/": "mega", "/runs": "mega", "/inbox": "inbox post", "/search": "add", "/lessons": "wrap"}
    page = visit(served)
    for path, command in (ways | {"/health": "add"}).items():
        page.goto(served.link(path))
        assert f"lanemem {command}" in " ".join(page.locator(".empty").all_inner_texts())
    assert page.goto(served.link("/no/such/page")).status == 404 and "no page at this address" in text_of(
        page
    )
    page.get_by_role("navigation").get_by_role("link", name="Inbox").click()
    expect(page.locator("h1")).to_have_text("Inbox")


def test_the_pinned_clients_tokens_and_cost_are_shown(clients, site, visit):
    names = ("claude", "codex", "gemini")
    plan = "".join(lane(name, "true").replace("after", f"client = '{name}'\nafter") for name in names)
    (clients.home / "plan.toml").write_text(plan)
    command = [LANEMEM, "mega", "--plan", str(clients.home / "plan.toml"), "--json"]
    report = json.loads(clients.run({}, (command, "")).results[0]["stdout"])
    served, cost = site(), f"${report['cost']:.3f}"
    page = visit(served, f"/runs/{report['run']}")
    assert report["cost"] > 0 and page.locator(".tile b").all_inner_texts()[3:5] == [cost, "3,150"]
    for name in names:
        page.goto(served.link(f"/runs/{report['run']}/lanes/{name}"))
        spent = f"1,050 tokens · cost {cost if name == 'claude' else 'unknown'}"
        assert spent in page.locator("[data-key=attempts]").inner_text()


def test_an_ended_run_is_read_again_only_when_it_has_changed(start):
    found = start(lane("api", "false"), WRITE)
    found.wait()
    with Project() as project:
        [before] = project.oversight.runs()
        assert project.tolerant(print).oversight.runs()[0] is before
        assert "Finish it in" in " ".join(project.oversight.overview().needs[0].reasons)
        shutil.rmtree(before["lanes"][0]["worktree"])
        assert "Finish it in" not in " ".join(project.oversight.overview().needs[0].reasons)
        found.answer("api")
        assert project.oversight.runs()[0]["lanes"][0]["status"] == "pending"
