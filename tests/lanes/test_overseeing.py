"""Questions, planning, what memory keeps of a lane, and looking at a run."""

import os
import pty
import subprocess
from contextlib import suppress

from lane_support import WRITE, inbox, lane, merged_files, rows_of, statuses
from support import LANEMEM, ask, eventually, recalled, run

ASKING = (
    f"""if grep -q "Answer: euros"; then {WRITE}; else touch draft; lanemem lane ask "Which currency?"; fi"""
)


def test_a_question_waits_for_a_person(mega):
    report = mega(
        lane("a", "test -f a-1") + lane("b", "true", after=["a"]),
        f"[ $LANEMEM_LANE = b ] || {ASKING}",
        code=1,
    )
    assert statuses(report) == {"a": "blocked", "b": "skipped"} and "Which currency?" in inbox()["a"]
    told = run("report").stdout
    assert (
        told.index("Needs you")
        < told.index("Which currency?")
        < told.index("lane answer")
        < told.index("Merged")
    )
    assert "nothing is blocked" in run("lane", "unblock", "b", code=1).stderr
    run("lane", "answer", "a", "euros")
    assert merged_files(ask("resume")) == {"a-1", "draft"}


def test_a_live_run_takes_an_answer_and_a_message_and_its_log_can_be_followed(repository, tmp_path, spawn):
    (tmp_path / "plan.toml").write_text(lane("a", "test -f a-1") + lane("b", "echo checked"))
    waiting = "echo begun; until lanemem context | grep 'Wrap up'; do sleep 0.1; done"
    command = f"if [ $LANEMEM_LANE = a ]; then {ASKING}; else {waiting}; fi"
    process = spawn(
        LANEMEM, "mega", "--plan", tmp_path / "plan.toml", "--command", command, "--max-parallel", 2
    )
    eventually(lambda: statuses(ask("report"))["a"] == "blocked" if inbox() else False)
    follower = spawn(LANEMEM, "logs", "b", "--follow", stdout=subprocess.PIPE, text=True, cold=True)
    assert [follower.stdout.readline() for _ in range(2)] == ["== attempt 1: feature b-1\n", "begun\n"]
    assert ask("lane", "answer", "a", "euros")["live"]
    eventually(lambda: "merged" in inbox().get("a", ""))
    run("lane", "tell", "b", "Wrap up")
    assert process.wait() == 0 and follower.stdout.read() == "  Wrap up\n== check 1\nchecked\n"


def test_a_planning_attempt_splits_a_bare_goal(repository):
    plan = (
        '[{"description": "one", "check": "test -f goal-1"}, {"description": '
        '"two", "check": "test -f goal-2"}]'
    )
    command = f"if [ $LANEMEM_TASK = plan ]; then echo '{plan}' | lanemem lane plan -; else {WRITE}; fi"
    assert merged_files(ask("mega", "goal", "--features-checklist", "--command", command)) == {
        "goal-1",
        "goal-2",
    }
    cheat = """echo '[{"title": "t", "check": "false", "passes": true}]' > "$LANEMEM_FEATURES" """
    assert ask("mega", "goal", "--features-checklist", "--command", cheat, code=1)["lanes"][0]["passing"] == 0
    lazy = ask("mega", "goal", "--features-checklist", "--command", "lanemem lane pass")["lanes"][0]
    assert (lazy["total"], lazy["attempts"]) == (1, 2) and "Planning gave no" in lazy["notes"][0]


def test_memory_follows_the_lanes_fate(mega, tmp_path):
    command = f"""{WRITE}; lanemem add decision "heron cache in $LANEMEM_FEATURE"
        lanemem recall heron --lane $LANEMEM_LANE > "$OUT/$LANEMEM_FEATURE" """
    plan = lane("a", "true", "false") + "domain = 'payments'\n" + lane("b", "false", after=[])
    report = mega(plan, command, "--max-attempts", 1, "--max-parallel", 1, code=1)
    run("reindex")
    hits = ask("recall", "heron cache")["hits"]
    assert "(still working)" in (tmp_path / "a-1").read_text() and hits[0]["text"].endswith("a-1")
    assert [hit["lane_state"] for hit in hits] == ["merged", "abandoned", "abandoned"]
    assert run("recall", "heron").stdout.count("tried but not merged") == 2
    outcomes = [hit["capture"] for hit in ask("timeline", "--kind", "outcome", "--lane", "a")["hits"]]
    assert {(o["result"], o["domain"], o["attempts"]) for o in outcomes} == {
        ("success", "payments", 1),
        ("blocked", "payments", 1),
    }
    told = ask("report", report["run"])
    assert (len(told["learned"]), [m["feature"] for m in told["merged"]], told["cost"]) == (3, ["a-1"], None)
    assert recalled("success") == [] and ask("audit", "verify")["ok"]


def test_a_terminal_gets_a_live_table(repository, spawn, tmp_path):
    ours, theirs = pty.openpty()
    agent = f"until [ -e '{tmp_path}/seen' ]; do sleep 0.05; done; lanemem lane pass"
    env = {"TERM": "xterm", "COLUMNS": "120"}
    process = spawn(LANEMEM, "mega", "[bold]x", "--command", agent, stderr=theirs, env=env)
    os.close(theirs)
    shown = b""
    with open(ours, "rb", buffering=0) as terminal, suppress(OSError):  # So Linux tells of its end.
        while piece := terminal.read(4096):
            shown += piece
            if b"attempt 1" in shown:
                (tmp_path / "seen").touch()
    assert b"Status" in shown and b"attempt started" not in shown and process.wait() == 0


def test_a_run_is_behind_its_users_wall_and_a_newer_one_is_not_cleaned(repository):
    (repository / "goals.txt").write_text("Look\n")
    found = ask("mega", "--goals-file", "goals.txt", "--command", "lanemem lane pass", "--user", "ines")[
        "run"
    ]
    assert [len(ask("runs", "--user", user)["runs"]) for user in ("ines", "omar")] == [1, 0]
    for command in (["report"], ["logs", "look"], ["lane", "show", "look"]):
        run(*command, "--user", "omar", code=1)
    with rows_of(found) as rows:
        rows.execute("PRAGMA user_version = 9")
    cleaned = ask("clean")
    assert cleaned["removed"] == [] and "newer" in cleaned["kept"][0]["reason"]


def test_a_lane_may_act_as_another_agent(mega):
    mega(lane("api", "true").replace("goal =", "agent = 'builder'\ngoal ="), "lanemem add episode heron")
    run("inbox", "post", "Well done", "--to", "api")
    assert [(hit["agent"], hit["lane"]) for hit in ask("recall", "heron")["hits"]] == [("builder", "api")]
    assert len(ask("inbox", "list", "--agent", "builder")["messages"]) == 1


def test_an_answer_settles_its_lanes_calls_and_none_becomes_long_term(mega):
    mega(lane("a", "false") + lane("b", "false"), "lanemem lane block no", code=1)
    report = ask("report")
    assert [one["attempts"] for one in report["lanes"]] == [1, 1] and "accept" not in report["commands"]
    run("lane", "unblock", "a")
    assert {message["lane"] for message in ask("heartbeat")["needs_you"]} == {"b"}
    run("inbox", "process")
    assert "Long-term" not in run("context").stdout


def test_the_report_has_the_runs_lessons_and_the_context_says_them_once(mega):
    run("init", "--workspace")
    mega(lane("a", "true") + lane("b", "true"), "lanemem add workflow 'To release, tag and then push'")
    assert [one["text"] for one in ask("report")["lessons"]] == ["To release, tag and then push"]
    run("context")
    assert run("context").stdout.count("To release, tag") == 1


def test_resume_names_an_older_run_that_crashed(mega, repository):
    older = mega(lane("a", "true"), "true")["run"]
    with rows_of(older) as rows:
        rows.execute("UPDATE run SET status = 'running'")
    mega(lane("a", "true"), "true")
    assert f"lanemem resume {older}" in run("resume").stderr
