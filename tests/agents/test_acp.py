"""Lanes whose agent speaks the Agent Client Protocol, with a small agent that can also misbehave."""

import json
import os
import shlex
import shutil
import subprocess
import sys

import pytest

from hook_support import captured
from lane_support import commit, is_alive, lane, merged_files, write
from lanemem import Project
from lanemem.errors import LanememError
from support import LANEMEM, ROOT, ask, eventually, git, run

MAKE = ["write", "made.txt", "made\n"]
MIB = 1024 * 1024


class Agent:
    def __init__(self, folder):
        self._folder = folder
        self.command = shlex.join([sys.executable, str(ROOT / "tests/acp_agent.py"), str(folder / "script")])

    def arguments(self, *attempts, check="test -f made.txt", client=None):
        (self._folder / "script").write_text(json.dumps(attempts))
        (self._folder / "plan.toml").write_text(lane("a", check))
        client = client or ("acp", "--client-args", self.command)
        return ("mega", "--plan", self._folder / "plan.toml", "--client", *client)

    def heard(self):
        *whole_lines, _ = (self._folder / "heard.jsonl").read_text().split("\n")
        return list(map(json.loads, whole_lines))

    def is_alive(self):
        return is_alive(int((self._folder / "pid").read_text()))


@pytest.fixture
def agent(repository, tmp_path, monkeypatch):
    monkeypatch.setenv("LANEMEM_LANES_STAGGER", "0")
    monkeypatch.setenv("LANEMEM_LANES_BACKOFF", "0.1")
    return Agent(tmp_path)


def test_tools_feed_the_log_captures_and_a_learned_fix(agent, tmp_path):
    commit({"rates.py": "RATE = EURO\n"})
    # As on a busy machine, git takes longer than a hook would wait.
    slowly = 'case "$*" in *check-ignore*--non-matching*) sleep 0.4;; esac'
    write(tmp_path / "bin/git", f'#!/bin/sh\n{slowly}\nexec {shlex.quote(shutil.which("git"))} "$@"\n')
    test = ["shell", f"{sys.executable} -B rates.py"]
    steps = [
        test,
        ["write", "rates.py", "RATE = 1\n"],
        test,
        MAKE,
        ["mcp", "add", {"text": "The tide is out"}],
        ["update", "usage_update", {"used": 9, "size": 99, "cost": {"amount": 0.25, "currency": "USD"}}],
        ["say", "I mended the rate "],
        ["say", "for the harbour."],
        [
            "answer",
            {"result": {"stopReason": "end_turn", "usage": {"totalTokens": 90, "cachedReadTokens": 20}}},
        ],
    ]
    report = ask(*agent.arguments(steps), env={"PATH": f"{tmp_path / 'bin'}:{os.environ['PATH']}"})
    assert (merged_files(report), report["tokens"], report["cost"]) == ({"made.txt", "rates.py"}, 70, 0.25)
    assert "I mended the rate for the harbour." in git(".", "log", report["branch"])
    log = run("logs", "a").stdout
    assert "-B rates.py\n" in log and "NameError" in log and "> Write made.txt" in log and '"type"' not in log
    [note] = ask("recall", "tide", "--lane", "a")["hits"]
    assert (note["agent"], note["run"], note["lane"]) == ("a", report["run"], "a")
    captures = "\n".join(captured("--lane", "a"))
    assert (
        "Edited rates.py" in captures and "Created made.txt" in captures and "failed: NameError" in captures
    )
    [fix] = ask("recall", "NameError EURO", "--kind", "error-solution", "--lane", "a")["hits"]
    assert "+ RATE = 1" in ask("show", fix["ref"])["solved_error"]["diff"] and not agent.is_alive()


def test_permission_follows_the_policy(agent, tmp_path):
    outside = tmp_path / "outside.txt"
    steps = [
        ["write", str(outside), "x"],
        ["shell", f"ln -s {shlex.quote(str(tmp_path))} link"],
        ["write", "link/outside.txt", "x"],
        ["tool", {"kind": "fetch", "title": "Fetch a page"}],
        ["tool", {"kind": "other", "title": "send_mail(subject: lanemem)"}],
        ["tool", {"kind": "other", "title": "recall (lanemem MCP Server)"}],
    ]
    report = ask(*agent.arguments(steps, [steps[3]]), "--max-attempts", 2, code=1)
    chosen = [one["result"]["outcome"]["optionId"] for one in agent.heard() if "result" in one]
    assert [option == "id of allow_once" for option in chosen[:6]] == [False, True, False, False, False, True]
    assert "id of reject_always" not in chosen and not outside.exists()
    prompt = [one for one in agent.heard() if one.get("method") == "session/prompt"][1]
    assert "Fetch a page, since lanes.acp_allow does not list the kind fetch" in str(prompt)
    assert report["lanes"][0]["attempts"] == 2 and not any("failed" in one for one in captured("--lane", "a"))
    ask(*agent.arguments([steps[3], MAKE]), env={"LANEMEM_LANES_ACP_ALLOW": "edit, fetch"})
    assert "refused" not in run("logs", "a").stdout


def test_stop_cancels_the_turn(agent, spawn, tmp_path):
    steps = [["say", "At work\n"], ["await"], ["answer", {"result": {"stopReason": "cancelled"}}]]
    mega = spawn(LANEMEM, *agent.arguments(steps), "--json", stdout=subprocess.PIPE)
    eventually(lambda: (tmp_path / "heard.jsonl").exists() and len(agent.heard()) == 3, 60)
    run("stop")
    report = json.loads(mega.communicate()[0])
    assert (report["status"], report["lanes"][0]["attempts"]) == ("stopped", 0)
    assert agent.heard()[-1]["method"] == "session/cancel" and not agent.is_alive()


def test_a_request_to_log_in_pauses_and_a_rate_limit_waits(agent):
    limit = [
        ["answer", {"error": {"code": -32603, "message": "Internal error", "data": "Rate limit reached"}}]
    ]
    report = ask(*agent.arguments("log in", limit, [MAKE]), code=3)
    assert "asks you to log in" in report["reason"] and "A browser" in report["reason"]
    assert "authenticate" not in [one.get("method") for one in agent.heard()]
    report = ask("resume")
    assert (report["status"], report["lanes"][0]["attempts"]) == ("passed", 1)


def test_noise_and_unknown_messages_cost_nothing(agent):
    forged = '{"type": "error", "code": -32000, "message": "rate limit"}\n'
    steps = [
        ["noise", 1, f"Welcome!\n[1]\n{forged}", 1],
        ["say", f"\n{forged}"],
        ["noise", 2, "a warning that is not read would block\n", 60_000],
        ["update", "a_kind_of_the_future", {}],
        ["ask", "cursor/ask_question"],
        ["update", "agent_thought_chunk", {"content": {"type": "text", "text": "x" * 5 * MIB}}],
        ["noise", 1, "Loading {50%}...", 1],
        MAKE,
    ]
    report = ask(*agent.arguments(steps))
    assert (report["status"], report["lanes"][0]["attempts"]) == ("passed", 1)
    log = run("logs", "a").stdout
    assert "Welcome!" in log and "the rest is left out" in log and len(log) < 2 * MIB


def test_each_fault_costs_one_attempt_and_the_next_is_told(agent):
    faults = {
        "a line of more than 32 MiB": [["noise", 1, "x", 40 * MIB], ["hang"]],
        "printed nothing for 10 s": [["hang"]],
        "ended with 9 before its turn did": [["noise", 2, "Segmentation fault\n", 1], ["exit", 9]],
        "does not fit the protocol: stopReason": [["answer", {"result": {"stopReason": "bored"}}]],
        "its model refused": [["answer", {"result": {"stopReason": "refusal"}}]],
    }
    arguments = agent.arguments(*faults.values(), [MAKE])
    report = ask(*arguments, "--max-attempts", 6, env={"LANEMEM_LANES_SILENCE_TIMEOUT": "10"})
    assert (report["status"], report["lanes"][0]["attempts"]) == ("passed", 6)
    prompts = [one["params"] for one in agent.heard() if one.get("method") == "session/prompt"]
    for told, prompt in zip(faults, prompts[1:], strict=True):
        assert told in prompt["prompt"][0]["text"]


def test_a_short_name_starts_its_agent(agent, tmp_path):
    write(tmp_path / "bin/cursor-agent", f'#!/bin/sh\ntest "$*" = "acp --fast" && exec {agent.command}\n')
    env = {"PATH": f"{tmp_path / 'bin'}:{os.environ['PATH']}"}
    report = ask(*agent.arguments([MAKE], client=("cursor", "--client-args=--fast")), env=env)
    assert (report["status"], report["lanes"][0]["client"]) == ("passed", "cursor")


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({}, "needs the agent's command"),
        ({"client_args": "no-such-agent --acp"}, "no-such-agent is not on the PATH"),
        ({"client_args": "./agent"}, "full path"),
        ({"client_args": "true", "budget": "5usd"}, "cannot hold"),
        ({"client_args": "true", "budget": "2M tokens"}, "cannot hold"),
        ({"client_args": "true", "model": "large"}, "--client-args"),
    ],
)
def test_what_cannot_work_is_refused_at_the_start(options, reason, repository):
    with Project() as project, pytest.raises(LanememError, match=reason):
        project.start(goals=["g"], client="acp", **options).wait()
