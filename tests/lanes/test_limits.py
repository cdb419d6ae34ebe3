"""Rate limits, budgets and time-outs. Stand-ins on the PATH replay the clients' recorded output."""

import json
import os
import shutil
import time
from datetime import UTC, datetime

import pytest

from lane_support import LEAPING, ONCE, ONE_AT_A_TIME, WRITE, inbox, lane, merged_files, statuses
from lanemem import UsageError
from lanemem.clients import registry
from lanemem.clients.base import ClientOutput, read_log
from lanemem.clients.codex import reset_in
from lanemem.config import Settings
from lanemem.lanes.pacing import Gate
from lanemem.runs import budget
from lanemem.runs.model import Limits
from support import ROOT, ask, files_holding, run, run_script

RECORDED = ROOT / "tests/lanes/recorded"
ORIGINAL_PATH = os.environ["PATH"]
QUICK = {"LANEMEM_LANES_STAGGER": "0", "LANEMEM_LANES_BACKOFF": "0.3"}


@pytest.fixture
def stand_in(tmp_path, monkeypatch):
    def install(name, script):
        path = tmp_path / "bin" / name
        path.parent.mkdir(exist_ok=True)
        head = f"""#!/bin/sh\nreplay() {{ cat '{RECORDED}'/{name}-$1.jsonl; }}\n"""
        path.write_text(f'{head}echo "$LANEMEM_LANE $(date +%s.%N) $*" >> "$OUT/calls"\n{script}')
        path.chmod(0o755)

    # No real client can be found here.
    monkeypatch.setenv("PATH", f"{tmp_path}/bin:{tmp_path}/tools")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("OUT", str(tmp_path))
    (tmp_path / "tools").mkdir()
    for tool in ("git", "sh", "cat", "date", "touch", "sleep", "mkdir"):
        (tmp_path / "tools" / tool).symlink_to(shutil.which(tool, path=ORIGINAL_PATH))
    for name, value in QUICK.items():
        monkeypatch.setenv(name, value)
    return install


def calls(tmp_path):
    return [line.split(" ", 2) for line in (tmp_path / "calls").read_text().splitlines()]


@pytest.mark.parametrize(
    ("name", "trouble", "tokens", "cost"),
    [
        ("claude-success", None, 15_750, 0.075),
        ("claude-two-results", None, 5250, 0.025),
        ("claude-429", "busy", 0, 0),
        ("claude-529", "busy", 0, 0),
        ("claude-credit", "account", 0, 0),
        ("claude-budget", "capped", 3150, 0.015),
        ("claude-max-turns", None, 2100, 0.01),
        ("claude-sigterm", None, 1001, None),
        ("codex-success", None, 13_650, None),
        ("codex-401", "account", None, None),
        ("codex-429", "busy", None, None),
        ("codex-usage-limit", "busy", None, None),
        ("codex-server-down", "busy", None, None),
        ("gemini-success", None, 7350, None),
    ],
)
def test_recorded_output_is_read(name, trouble, tokens, cost):
    reading = ClientOutput()
    with open(RECORDED / f"{name}.jsonl", "rb") as log:
        read_log(registry.named(name.split("-")[0]), log, reading, is_finished=True)
    assert (reading.trouble, reading.tokens, reading.cost) == (trouble, tokens, cost)


def test_a_reset_in_prose_is_read():
    evening = datetime(2026, 12, 25, 22, 0)
    for said, expected in (
        ("8:43 AM", (26, 8, 43)),
        ("11:05 PM", (25, 23, 5)),
        ("Dec 28th, 2026 12:10 AM", (28, 0, 10)),
    ):
        assert reset_in(f"try again at {said}.", evening) == datetime(2026, 12, *expected, 59).timestamp()


def test_a_rate_limit_holds_that_clients_lanes_and_costs_no_attempt(
    repository, stand_in, tmp_path, monkeypatch
):
    """The limit lasts an hour, which is over once the other client's lane has run."""
    monkeypatch.setenv("LANEMEM_LANES_BACKOFF", "20000")  # So only the client's word lets the lanes go on.
    event = '{"type":"rate_limit_event","rate_limit_info":{"status":"rejected","resetsAt":%s}}\\n'
    limited = f"printf '{event}' $(($(date +%s) + 3600)); replay 429"
    stand_in("claude", f'if mkdir "$OUT/once"; then {limited}; else {WRITE}; replay success; fi')
    stand_in("codex", f'{WRITE}; touch "$OUT/later"; replay success')
    plan = lane("a", "test -f a-1") + lane("b", "test -f b-1") + lane("c", "test -f c-1") + "client = 'codex'"
    (tmp_path / "plan.toml").write_text(plan)
    options = ("--client", "claude", "--model", "opus", *ONCE, *ONE_AT_A_TIME, "--json")
    done = run_script(LEAPING, "mega", "--plan", tmp_path / "plan.toml", *options)
    assert done.returncode == 0, done.stderr
    report = json.loads(done.stdout)
    assert [name for name, *_ in calls(tmp_path)] in (list("acab"), list("acba"))
    assert ["opus" in arguments for *_, arguments in calls(tmp_path)] == [True, False, True, True]
    assert [(lane["attempts"], lane["cost"]) for lane in report["lanes"]] == [
        (1, 0.075),
        (1, 0.075),
        (1, None),
    ]
    spending = ask("credit", env={"LANEMEM_LANES_MONTHLY_CAP": "3"})
    assert (spending["cost"], spending["unknown_cost_attempts"], spending["share_of_cap"]) == (0.15, 1, 0.05)
    assert "unknown, 13,650 tokens" in run("credit").stdout


def test_backing_off_ends_in_a_pause(mega, stand_in, tmp_path):
    stand_in("codex", "replay 429")
    report = mega(
        lane("a", "false"), None, "--client", "codex", code=3, env={"LANEMEM_LANES_LONGEST_WAIT": "2"}
    )
    # The waits are 0.3, 0.6, 1.2 and 2.4 s. On a busy machine, one may be over before it is looked at.
    assert report["lanes"][0]["attempts"] == 0 and 2 <= len(calls(tmp_path)) <= 4


def test_the_digits_429_are_no_rate_limit(mega, stand_in):
    said = json.dumps(
        {"type": "item.completed", "item": {"type": "agent_message", "text": "status 429 rate limit"}}
    )
    stand_in("codex", f"echo 'Error 429: rate limit exceeded'; echo '{said}'; exit 1")
    assert mega(lane("a", "false"), None, "--client", "codex", code=1)["lanes"][0]["attempts"] == 3


def test_a_credit_error_pauses_the_run_and_says_so_once(mega, stand_in, tmp_path):
    stand_in("claude", f'if [ -e "$OUT/paid" ]; then {WRITE}; replay success; else replay credit; fi')
    report = mega(
        lane("a", "test -f a-1") + lane("b", "true", after=["a"]), None, "--client", "claude", code=3
    )
    assert statuses(report) == {"a": "paused", "b": "paused"} and ask("resume", code=3)["status"] == "paused"
    [message] = ask("inbox", "list")["messages"]
    assert "Credit balance" in message["body"] and "Credit balance" in run("report").stdout
    (tmp_path / "paid").touch()
    assert ask("resume")["lanes"][0]["attempts"] == 1


@pytest.mark.parametrize("limit", ["$0.12", "20k tokens"])
def test_a_budget_stops_the_run(mega, stand_in, tmp_path, limit):
    # With no line break it is read only once the agent has ended, so the budget cannot cut that off.
    (tmp_path / "result").write_text((RECORDED / "claude-success.jsonl").read_text().splitlines()[-1])
    stand_in("claude", f'{WRITE}; cat "$OUT/result"')
    report = mega(lane("a", "true", "true", "true"), None, "--client", "claude", "--budget", limit, code=1)
    assert (report["status"], merged_files(report)) == ("stopped", {"a-1", "a-2"})
    assert ("--max-budget-usd 0.0450" in calls(tmp_path)[1][2]) == ("$" in limit)
    assert ask("resume", code=1)["status"] == "stopped" and len(calls(tmp_path)) == 2


def test_starts_are_staggered(mega, stand_in, tmp_path):
    stand_in("codex", "replay success")
    options = ("--client", "codex", "--setup", '[ -z "$LANEMEM_LANE" ] || date +%s.%N >> "$OUT/ready"')
    mega(lane("a", "true") + lane("b", "true"), None, *options, env={"LANEMEM_LANES_STAGGER": "2"})
    first_ready = min(map(float, (tmp_path / "ready").read_text().split()))
    assert max(float(at) for _, at, _ in calls(tmp_path)) - first_ready >= 2


def test_only_the_first_start_is_at_once():
    gate = Gate(Settings().replaced(**{"lanes.stagger": 600}), opens_at=0)
    first, second = gate.book_start(), gate.book_start()
    assert first <= time.time() and second == first + 600


@pytest.mark.parametrize(
    ("options", "code", "said"),
    [
        ((), 2, "spends money"),
        (("--client", "claude"), 1, "not on the PATH"),
        (("--client", "claud"), 2, "'claude'"),
        (("--client", "codex", "--budget", "5usd"), 2, "cost of codex is unknown"),
        (("--command", "true", "--budget", "5k tokens"), 2, "unknown"),
        (("--command", "true", "--budget", "5"), 2, "needs a unit"),
        (("--command", "true", "--until", "25:00"), 2, "no time"),
        (("--command", "no-such-agent -p"), 1, "no-such-agent was not found"),
        (("--command", "true", "--check", "CI=1 pytset -q"), 1, "pytset was not found"),
        (("--command", "true", "--check", "echo 'open"), 1, "cannot run"),
        (("--command", "true", "--check", "./README"), 1, "not executable"),
        (("--command", "true", "--check", ".venv/bin/pytest"), 1, "does not track"),
    ],
)
def test_the_preflight_refuses_early(repository, stand_in, options, code, said):
    stand_in("codex", "")
    (repository / ".venv/bin").mkdir(parents=True)
    (repository / ".venv/bin/pytest").touch(0o755)
    assert said in run("mega", "goal", *options, code=code).stderr and ask("runs") == {"runs": []}


def test_limits_as_people_type_them():
    before = time.time()
    read = budget.read_limits(Limits(), ["$ 1,200.50", "1.5M tokens", "1h30m"], "7am", UTC)
    assert (read.dollars, read.tokens, read.seconds) == (1200.5, 1_500_000, 5400)
    assert 0 < read.until - before <= 90_000 and datetime.fromtimestamp(read.until, UTC).hour == 7
    for wrong in ("2M", "0usd", "-5h", "1,5usd"):
        with pytest.raises(UsageError):
            budget.read_limits(Limits(), [wrong], None, UTC)


def test_until_ends_a_run_that_cron_then_skips(repository, tmp_path, monkeypatch):
    monkeypatch.setenv("OUT", str(tmp_path))
    until = datetime.fromtimestamp(time.time() + 3600, UTC).isoformat()
    ended = run_script(LEAPING, "mega", "a", "--command", 'touch "$OUT/later"; sleep 99', "--until", until)
    assert (ended.returncode, ask("report")["status"]) == (1, "stopped")
    skipped = run_script(LEAPING, "resume")
    assert skipped.returncode == 1 and "--until" in skipped.stderr


def test_silence_and_slow_checks_are_ended(mega):
    env = {"LANEMEM_LANES_SILENCE_TIMEOUT": "4", "LANEMEM_LANES_CHECK_TIMEOUT": "4"}
    talking = "for n in $(seq 25); do echo $n; sleep 0.2; done"
    command = f"case $LANEMEM_LANE in a) sleep 99;; b) {talking};; esac; {WRITE}"
    plan = lane("a", "test -f a-1") + lane("b", "test -f b-1") + lane("c", "sleep 99")
    assert merged_files(mega(plan, command, "--max-attempts", 1, "--max-parallel", 3, code=1, env=env)) == {
        "b-1"
    }
    assert "printed nothing" in inbox()["a"] and "ran out of time" in inbox()["c"]


def test_secrets_in_output_are_masked(mega, repository):
    mega(
        lane("a", "echo $KEY; false"),
        "echo $KEY",
        "--max-attempts",
        2,
        code=1,
        env={"KEY": "ghp_" + "a1B2" * 9},
    )
    assert (
        files_holding(repository / ".git/lanemem", "a1B2a1B2") == []
        and "[REDACTED]" in run("logs", "a").stdout
    )
