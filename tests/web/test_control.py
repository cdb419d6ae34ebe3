"""Acting from the page."""

import html
import re
import shlex

from playwright.sync_api import expect

from lane_support import SAVE_PROMPT, WRITE, lane, merged_files, prompt_of, statuses
from lanemem import Memory, Project
from lanemem.web.actions import ACTIONS
from support import ask, eventually, messages, run
from web_support import get, text_of

HOSTILE = "</textarea><script>document.title='hacked'</script> $(touch x) \"Euros\"\nnever dollars"
ASKS = (
    f'{SAVE_PROMPT}; if grep -q Euros "$OUT/$LANEMEM_FEATURE.md"; then {WRITE}; '
    'else lanemem lane ask "Which currency?"; fi'
)


def press(page, button):
    page.get_by_role("button", name=button, exact=True).first.click()


def told(page, words):
    expect(page.locator(".outcome")).to_contain_text(words)
    page.wait_for_load_state()  # The outcome is at the top, and may be there before the rest.


def test_an_action_needs_the_flag_the_token_and_the_pages_own_origin(site):
    with Project() as project:
        message = project.inbox.post("Hurry")
    reading, served = site(), site(control=True)
    assert {reading.post(name, id=message, confirmed="yes")[0] for name in ACTIONS} == {403}
    for headers in ({"Cookie": None}, {"Origin": None}, {"Origin": "null"}, {"Origin": reading.origin}):
        assert served.post("acknowledge", headers, id=message)[0] == 403
    assert [served.post(name)[0] for name in ("acknowledge", "format")] == [400, 404]
    assert served.post("acknowledge", id="x" * 2**20)[0] == 400 and len(messages()) == 1
    status, html = served.post("acknowledge", id=message, back=f"//{reading.origin[7:]}/health")
    assert status == 200 and "What needs you" in html and "Acknowledged." in html and messages() == []


def test_a_question_is_answered_by_keyboard_and_the_run_resumed(site, visit, start, tmp_path):
    older = start(lane("ask", "true"), ASKS)
    older.wait()
    start(lane("stuck", "false"), WRITE).wait()
    run("inbox", "post", "Is the key right?")
    page = visit(site(control=True))
    assert page.locator(".need .meta .badge").all_inner_texts() == ["question", "blocked", "message"]
    assert page.title().startswith("(3)") and "Which currency?" in text_of(page)
    for _ in range(20):
        page.keyboard.press("Tab")
        if page.evaluate("document.activeElement.name") == "text":
            break
    page.keyboard.insert_text(HOSTILE)
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    told(page, "Answered ask. Resume the run")
    press(page, "Resume")
    told(page, "Resumed the run")
    assert older.wait()["status"] == "passed" and "$(touch x)" in prompt_of(tmp_path, "ask-1")
    [decision] = ask("recall", "currency", "--kind", "decision")["hits"]
    assert decision["origin"] == "person" and decision["text"].endswith(HOSTILE)
    press(page, "Acknowledge")
    told(page, "Acknowledged")
    press(page, "Unblock")
    told(page, "Unblocked stuck")
    assert page.locator(".need").count() == 1 and "hacked" not in page.title()


def test_without_control_the_commands_are_shown_and_their_placeholder_is_refused(site, visit, start):
    ref = Memory().add("Goal of ask is in dollars", kind="decision")
    found = start(lane("ask", "true") + lane("done", "true"), f"test $LANEMEM_LANE = done || {{ {ASKS}; }}")
    found.wait()
    served, commands = site(), []
    for path in ("/", f"/runs/{found.id}/lanes/done", f"/memories/{ref.replace('#', '%23')}"):
        page = visit(served, path, permissions=["clipboard-read", "clipboard-write"])
        assert page.locator("main form").count() == 0
        commands += [shlex.split(line)[1:] for line in page.locator(".command code").all_inner_texts()]
    page.get_by_role("button", name="Copy").first.click()
    expect(page.locator("#announcer")).to_have_text("Copied.")
    assert page.evaluate("navigator.clipboard.readText()") == shlex.join(["lanemem", "verify", ref])
    with_text = [command for command in commands if "..." in command]
    assert [command[:2] for command in with_text] == [
        ["lane", "answer"],
        ["lane", "reopen"],
        ["add", "decision"],
    ]
    for command in [*with_text, ["lane", "tell", "ask", "…"]]:
        assert "only marks the place" in run(*command, code=2).stderr
    assert statuses(found.summary()) == {"ask": "blocked", "done": "merged"}
    for command in commands:
        if command[:2] not in (["lane", "drop"], ["logs", "done"]):
            run(*["In euros" if word == "..." else word for word in command])
    assert statuses(found.summary()) == {"ask": "pending", "done": "pending"}


def test_a_running_lane_is_told_stopped_and_resumed_without_scripts(site, visit, start):
    found = start(lane("api", "true") + lane("web", "true"), "sleep 100")
    eventually(lambda: set(statuses(found.summary()).values()) == {"running"})
    served = site(control=True)
    page = visit(served, f"/runs/{found.id}/lanes/api", java_script_enabled=False)
    page.get_by_text("Tell…").click()
    page.get_by_label("Your message").fill("Mind the tide")
    press(page, "Tell")
    told(page, "Sent to api")
    assert [(one["title"], one["origin"]) for one in messages("--agent", "api")] == [
        ("Mind the tide", "person")
    ]
    press(page, "Stop the lane")
    expect(page.locator("h1")).to_have_text("Stop the lane api?")
    assert statuses(found.summary())["api"] == "running"
    press(page, "Yes, stop")
    told(page, "Stopped api")
    assert statuses(found.summary()) == {"api": "stopped", "web": "running"}
    press(page, "Resume")
    told(page, "Resumed api")
    eventually(lambda: statuses(found.summary())["api"] == "running")
    page.goto(served.link(f"/runs/{found.id}"))
    press(page, "Stop the run")
    press(page, "Yes, stop")
    told(page, "Stopped the run")
    assert found.wait()["status"] == "stopped"


def test_merged_work_is_reopened_or_dropped_only_after_asking(site, visit, start):
    plan = lane("api", "true") + lane("web", "test -f api-1", after=["api"]) + lane("docs", "true")
    found = start(plan, WRITE)
    found.wait()
    served = site(control=True)
    page = visit(served, f"/runs/{found.id}/lanes/api")
    press(page, "Drop")
    page.get_by_role("link", name="Go back").click()
    assert merged_files(found.summary()) == {"api-1", "web-1", "docs-1"}
    press(page, "Drop")
    press(page, "Yes, drop")
    expect(page.get_by_role("alert")).to_contain_text("nothing was dropped")
    page.get_by_label("Drop it even if").check()
    press(page, "Try again")
    told(page, "These lanes built on it: web")
    assert merged_files(found.summary()) == {"web-1", "docs-1"} and "+done" in text_of(page)

    page.goto(served.link(f"/runs/{found.id}/lanes/docs"))
    page.get_by_text("Reopen…").click()
    page.get_by_label("Your feedback").fill(HOSTILE)
    press(page, "Reopen")
    expect(page.get_by_role("button", name="Yes, reopen")).to_be_visible()
    assert page.get_by_label("Your feedback").input_value() == HOSTILE
    assert statuses(found.summary())["docs"] == "merged"
    press(page, "Yes, reopen")
    told(page, "Sent docs back")
    assert statuses(found.summary())["docs"] == "pending" and "never dollars" in text_of(page)


def test_a_wrong_memory_is_traced_from_its_lane_and_replaced(site, visit, start, repository):
    wrong = Memory().add("Invoice totals are rounded to whole dollars", kind="decision", tags=["money"])
    Memory().add("Herons nest by the pond")
    plan = lane("api", "true").replace("Do api 1", "Show rounded invoice totals")
    agent = "echo 'TOTAL = 1' >total.py; lanemem lane pass --summary 'Totals are whole now.'"
    found = start(plan + lane("web", "true"), f"test $LANEMEM_LANE = web && {WRITE} || {{ {agent}; }}")
    found.wait()
    page = visit(site(control=True), f"/runs/{found.id}/lanes/api")
    assert "Totals are whole now." in page.locator("[data-key=summary]").inner_text()
    changes = page.locator("[data-key=changes]").inner_text()
    assert "+TOTAL = 1" in changes and "1 file changed" in changes and "web-1" not in changes
    assert page.locator(".diff .file").all_text_contents() == ["total.py\n"] and "+++" not in changes
    [given] = page.locator("[data-key=given] li").all()
    assert wrong in given.inner_text() and "lane prompt" in given.inner_text()
    given.get_by_role("link").click()
    press(page, "Verify")
    told(page, "Verified")
    assert ask("show", wrong)["verified_at"]
    page.get_by_text("Replace…").click()
    page.get_by_label("What is true instead").fill("Invoice totals keep their cents")
    press(page, "Replace")
    press(page, "Yes, replace")
    told(page, "Replaced by")
    assert page.get_by_role("button", name="Verify").count() == 0
    [hit] = ask("recall", "invoice totals", "--kind", "decision")["hits"]
    assert (hit["text"], hit["tags"]) == ("Invoice totals keep their cents", ["money"])
    page.get_by_role("link", name=hit["ref"]).click()
    press(page, "Share")
    told(page, "Commit that file")
    [shared] = (repository / ".agents/memory").glob("*.md")
    assert "keep their cents" in shared.read_text()


def test_a_global_memory_gets_the_command_that_replaces_it(site):
    ref = Memory().add("I like short subjects", kind="workflow", is_global=True)
    _, page = get(site(control=True).link(f"/memories/{ref.replace('#', '%23')}"))
    assert re.findall(r'action="/actions/(\w+)"', page) == ["verify"]
    [command] = re.findall("<code>lanemem (.*?)</code>", page.partition("<main")[2])
    run(*shlex.split(html.unescape(command).replace("...", "'I like long subjects'")))
    assert [hit.text for hit in Memory().recall("subjects")] == ["I like long subjects"]
