"""How often memory spoke and what was opened, and a run without memory."""

import json
import sys

import pytest

from lane_support import SAVE_PROMPT, WRITE, lane, prompt_of
from lanemem import Project
from support import ask, files_holding, run

FACT = "Invoices are rounded to the cent on the server"
PLAN = "[[lane]]\nname = 'a'\ngoal = 'Document where invoices are rounded'\n"


def hook(event, *options, **fields):
    payload = {"hook_event_name": event, "session_id": "s", "cwd": ".", **fields}
    return run("hook", *options, stdin=json.dumps(payload).encode()).stdout


def test_stats_count_what_was_said_and_opened_and_keep_no_text(home):
    ref = ask("add", "decision", FACT)["ref"]
    other = ask("add", "decision", "The logo is blue")["ref"]
    assert hook("UserPromptSubmit", "--user", "ann", prompt="thanks") == ""
    said = json.loads(hook("UserPromptSubmit", "--user", "ann", prompt="where are invoices rounded?"))
    for opened in (ref, ref, other):
        run("show", opened, "--user", "ann")
    run("show", ref, "--agent", "stranger")
    with open(max((home / "accounts").glob("day-*")), "a") as file:
        file.write('[17,"torn')

    accounts = ask("stats")["accounts"]
    assert (accounts["chances"], accounts["spoke"], accounts["entries"]) == (2, 1, 1)
    assert accounts["bytes"] == len(said["hookSpecificOutput"]["additionalContext"].encode())
    assert (accounts["opened"], accounts["opened_others"]) == (1, 2)
    assert accounts["most_opened"] == [{"ref": ref, "times": 1, "text": FACT}]
    assert "It spoke 1 of 2 times" in run("stats").stdout
    assert ask("stats", "--user", "bob")["accounts"]["chances"] == 0
    assert files_holding(home / "accounts", "nvoices") + files_holding(home / "accounts", '"ann"') == []
    run("forget", ref, "--yes")
    assert ask("stats")["accounts"]["most_opened"] == []


def test_old_days_are_removed(home):
    run("add", "decision", FACT)
    (home / "accounts").mkdir()
    for name in ("day-2020-01-01.jsonl", "run-1.jsonl"):
        (home / "accounts" / name).touch()
    run("context")
    assert sorted(path.name[:6] for path in (home / "accounts").iterdir()) == ["day-20", "run-1."]
    assert not (home / "accounts/day-2020-01-01.jsonl").exists()


def test_a_report_has_the_accounts_of_its_run(mega):
    ref = ask("add", "decision", FACT)["ref"]
    run("context", "invoices")
    mega(PLAN, f"{WRITE}; lanemem show {ref}; lanemem lane pass")
    accounts = ask("report")["accounts"]
    assert (accounts["spoke"], accounts["opened"], list(accounts["by_moment"])) == (1, 1, ["lane prompt"])
    assert f"{ref}, 1 time: {FACT}" in run("report").stdout and ask("stats")["accounts"]["spoke"] == 2


def test_without_memory_nothing_is_recalled_or_injected_also_after_a_resume(mega, tmp_path):
    ref = ask("add", "decision", FACT, "--origin", "person")["ref"]
    run("add", "error-solution", "KeyError: 'cent' :: round on the server")
    failed = {"tool_name": "Bash", "tool_input": {"command": "x"}, "error": "KeyError: 'cent'"}
    events = {"SessionStart": {}, "UserPromptSubmit": {"prompt": FACT}, "PostToolUseFailure": failed}
    for event, fields in events.items():
        (tmp_path / f"{event}.json").write_text(json.dumps({"hook_event_name": event, "cwd": ".", **fields}))
    (tmp_path / "read.py").write_text(
        "import anyio, lanemem\n"
        "print([hit.text for hit in anyio.run(lanemem.AsyncMemory().recall, 'invoices')])\n"
        "print(lanemem.Project().context('invoices'))"
    )
    probe = f"""{{ lanemem recall invoices; lanemem search cent; lanemem timeline; lanemem context invoices
        lanemem show {ref}; {sys.executable} "$OUT/read.py"; }} > "$OUT/asked" 2>&1
        for payload in "$OUT"/*.json; do lanemem hook < "$payload"; done > "$OUT/hooked"
        lanemem add discovery "Written all the same" """
    finish = "if grep -q Answer: $OUT/a-1.md; then lanemem lane pass; else lanemem lane ask 'Where?'; fi"
    mega(PLAN, f"{SAVE_PROMPT}; {probe}; {finish}", "--no-memory", code=1)
    asked = (tmp_path / "asked").read_text()
    assert "server" not in asked and "--no-memory" in asked and "Traceback" not in asked
    assert (tmp_path / "hooked").read_text() == ""

    run("lane", "tell", "a", "Keep it short")
    run("lane", "answer", "a", "In the README")
    assert ask("resume", env={"OUT": str(tmp_path)})["no_memory"]
    prompt = prompt_of(tmp_path, "a-1")
    assert "server" not in prompt and "recall" not in prompt and "<lanemem-memory>" not in prompt
    assert "Keep it short" in prompt and "In the README" in prompt
    assert ask("report")["accounts"]["spoke"] == 0 and "--no-memory" in run("report").stdout
    assert ask("recall", "written all the same")["hits"]


@pytest.mark.parametrize("key", ["no_memory = true\n", "no-memory = true\n", ""])
def test_a_plan_or_the_library_turns_memory_off(repository, tmp_path, key):
    (tmp_path / "plan.toml").write_text(key + lane("a", 'test -z "$LANEMEM_NO_MEMORY" -a -f a-1'))
    with Project() as project:
        command = f'test "$LANEMEM_NO_MEMORY" && {WRITE}'
        summary = project.start(plan=tmp_path / "plan.toml", command=command, no_memory=not key).wait()
    assert (summary["status"], summary["no_memory"]) == ("passed", True)
