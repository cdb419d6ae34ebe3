"""Whole runs with the real clients."""

import json
import sys
from pathlib import Path

import pytest

from hook_support import captured
from lane_support import commit, lane, merged_files
from redis_support import PROGRAM
from support import LANEMEM, ask, git, run, skip_without

ERROR, FIX = (
    "ImportError: libtide.so.4: cannot open shared object file",
    "export TIDE_PREFIX before the build",
)


def mega(clients, plan, scripts, *options, **env):
    (clients.home / "plan.toml").write_text(plan)
    command = [LANEMEM, "mega", "--plan", str(clients.home / "plan.toml"), "--json", *options]
    outcome = clients.run(
        scripts, (command, ""), env={"LANEMEM_LANES_STAGGER": "0", "LANEMEM_LANES_BACKOFF": "0.2", **env}
    )
    assert outcome.results[0]["stdout"], outcome.results
    return json.loads(outcome.results[0]["stdout"]), outcome


@pytest.mark.parametrize("client", ["claude", "codex", "gemini"])
def test_a_lane_edits_gets_a_fix_writes_back_and_passes(client, clients, repository):
    if client == "gemini":
        run("connect", "gemini", env={"HOME": str(clients.home)})
    run("add", "error-solution", f"{ERROR} :: {FIX}")
    steps = [
        {"shell": "printf 'ImportError: lib%s.so.4: cannot open shared object file' tide >&2; exit 1"},
        {"shell": "echo made > made.txt"},
        {"mcp": "add", "with": {"text": "The tide is out"}},
        {"mcp": "feature", "with": {"action": "pass"}},
        {"say": "I wrote made.txt for the harbour."},
    ]
    plan = "[[lane]]\nname = 'api'\ngoal = 'TASK-ONE'"
    report, outcome = mega(
        clients, plan, {"TASK-ONE": steps}, "--client", client, LANEMEM_LANES_TRUST_HOOKS="true"
    )
    assert (report["status"], merged_files(report), report["warnings"]) == ("passed", {"made.txt"}, [])
    assert [FIX in request for request in outcome.requests("TASK-ONE")[:2]] == [False, True]
    assert report["tokens"] == 5 * 1050 and (report["cost"] is not None) == (client == "claude")
    assert "for the harbour" in git(".", "log", report["branch"])
    [hit] = ask("recall", "tide", "--lane", "api")["hits"]
    assert (hit["run"], hit["lane_state"]) == (report["run"], "merged") and "made.txt" in run(
        "logs", "api"
    ).stdout


@pytest.mark.parametrize("client", ["claude", "codex", "gemini"])
def test_without_memory_neither_hooks_nor_tools_tell_the_model_anything(client, clients, repository):
    if client == "gemini":
        run("connect", "gemini", env={"HOME": str(clients.home)})
    run("add", "error-solution", f"{ERROR} :: {FIX}")
    steps = [
        {"shell": f"echo '{ERROR}' >&2; echo made > made.txt; exit 1"},
        {"mcp": "recall", "with": {"query": ERROR}},
        {"mcp": "feature", "with": {"action": "pass", "summary": "Made it by hand"}},
    ]
    plan = "no_memory = true\n[[lane]]\nname = 'api'\ngoal = 'TASK-ONE: mend libtide'"
    report, outcome = mega(
        clients, plan, {"TASK-ONE": steps}, "--client", client, LANEMEM_LANES_TRUST_HOOKS="true"
    )
    last = outcome.requests("TASK-ONE")[-1]
    assert "Nothing found" in last and FIX not in last and "<lanemem-memory>" not in last
    assert "Made it by hand" in git(".", "log", report["branch"])


# Redis and the runner are within the clients' network namespace, and end with it.
WITH_A_RUNNER = """
"$REDIS" --bind 127.0.0.1 --port 6379 --save "" --dir "$HOME" > "$HOME/redis.log" 2>&1 &
until grep -qs "Ready to accept" "$HOME/redis.log"; do sleep 0.1; done
(cd ../north && exec "$0" runner --name north) > "$HOME/runner.log" 2>&1 &
"$0" mega TASK-ONE --runners --json "$@"
"""


@pytest.mark.parametrize("client", ["claude", "codex"])
def test_on_a_runner_hooks_and_tools_reach_the_run_s_memory(client, clients, repository):
    if not PROGRAM.exists():
        skip_without("needs redis-server, which `make test` fetches")
    git(".", "clone", "-q", "--bare", ".", "../remote.git")
    git(".", "remote", "add", "origin", str(repository.parent / "remote.git"))
    git("..", "clone", "-q", "remote.git", "north")
    run("add", "error-solution", f"{ERROR} :: {FIX}")
    run("add", "decision", "The heron nests in May")
    commit({"build.sh": f"echo '{ERROR}' >&2; exit 1\n"})
    steps = [
        {"shell": "sh build.sh"},
        {"mcp": "recall", "with": {"query": "heron"}},
        {"shell": "echo made > made.txt"},
        {"mcp": "add", "with": {"text": "The tide is out"}},
        {"mcp": "feature", "with": {"action": "pass"}},
    ]
    env = {"REDIS": str(PROGRAM), "LANEMEM_REDIS_URL": "redis://127.0.0.1", "LANEMEM_REDIS_NAMESPACE": "shop"}
    command = ["/bin/sh", "-c", WITH_A_RUNNER, LANEMEM, "--client", client]
    outcome = clients.run({"TASK-ONE": steps}, (command, ""), env=env | {"LANEMEM_LANES_TRUST_HOOKS": "true"})
    report, requests = json.loads(outcome.results[0]["stdout"]), outcome.requests("TASK-ONE")
    assert (merged_files(report), report["lanes"][0]["runners"]) == ({"build.sh", "made.txt"}, ["north"])
    assert [FIX in request for request in requests[:2]] == [False, True]
    assert ["nests in May" in request for request in requests[1:3]] == [False, True]
    assert "The tide is out" in run("export", "--all").stdout and report["tokens"] > 0


@pytest.mark.parametrize("has_hooks", [False, True])
def test_gemini_works_through_the_agent_client_protocol(has_hooks, clients, repository):
    if has_hooks:
        run("connect", "gemini", env={"HOME": str(clients.home)})
    commit({"rates.py": "RATE = EURO\n"})
    test = {"shell": f"{sys.executable} -B rates.py"}
    steps = [
        test,
        {"shell": "sed -i s/EURO/1/ rates.py"},
        test,
        {"write": "made.txt"},
        {"mcp": "feature", "with": {"action": "pass"}},
        {"say": "I wrote made.txt for the harbour."},
    ]
    plan = "[[lane]]\nname = 'api'\ngoal = 'TASK-ONE'"
    report, _ = mega(clients, plan, {"TASK-ONE": steps}, "--client", "acp", "--client-args", "gemini --acp")
    assert (report["status"], report["tokens"]) == ("passed", 6 * 1050)
    assert "for the harbour" in git(".", "log", report["branch"]) and "NameError" in run("logs", "api").stdout
    captures = [text.split()[:2] for text in captured("--lane", "api") if "session" not in text]
    assert captures == [[Path(sys.executable).name, "rates.py"], ["Created", "made.txt"]]
    [fix] = ask("timeline", "--kind", "error-solution", "--lane", "api")["hits"]
    assert "EURO" in fix["text"] and "rates.py" in fix["paths"]


def test_gemini_without_a_login_pauses_an_acp_run(clients, repository):
    (clients.home / ".gemini/settings.json").write_text('{"privacy": {"usageStatisticsEnabled": false}}')
    del clients.env["GEMINI_API_KEY"], clients.env["GOOGLE_GEMINI_BASE_URL"]
    report, _ = mega(clients, lane("a", "false"), {}, "--client", "acp", "--client-args", "gemini --acp")
    assert report["status"] == "paused" and "Start `gemini` in a terminal, log in" in report["reason"]


def test_a_sandboxed_codex_lane_works_without_hooks(clients, repository):
    outside = clients.home / "outside"
    scripts = {
        "## Your task: plan": [
            {
                "mcp": "feature",
                "with": {
                    "action": "plan",
                    "features": [
                        {"description": "FIRST-STEP", "check": "test -f made.txt"},
                        {"description": "SECOND-STEP"},
                    ],
                },
            }
        ],
        "Your feature: api-1": [{"write": "made.txt"}, {"shell": f"touch '{outside}'; git commit -am own"}],
        "Your feature: api-2": [{"mcp": "feature", "with": {"action": "block", "reason": "no printer"}}],
    }
    report, _ = mega(
        clients, "[[lane]]\nname = 'api'\ngoal = 'g'", scripts, "--client", "codex", "--features-checklist"
    )
    assert "not trusted" in report["warnings"][0] and "no printer" in report["lanes"][0]["notes"][0]
    assert merged_files(report) == {"made.txt"} and not outside.exists()


@pytest.mark.parametrize("client", ["claude", "codex"])
def test_real_errors_wait_or_pause(client, clients, repository):
    steps = [{"status": 429, "error": {"type": "rate_limit_error", "message": "slow down"}}]
    steps += [{"status": 401, "error": {"type": "authentication_error", "message": "bad key"}}] * 20
    report, outcome = mega(clients, lane("a", "false"), {"Do a 1": steps}, "--client", client)
    assert (outcome.results[0]["code"], report["lanes"][0]["attempts"]) == (3, 0)
    assert "rate limit" in outcome.results[0]["stderr"] and "authentication" in report["reason"]


def test_claude_is_held_to_a_budget_in_money(clients, repository):
    report, outcome = mega(
        clients,
        lane("a", "false"),
        {"Do a 1": [{"shell": "true"}] * 50},
        "--client",
        "claude",
        "--budget",
        "0.02usd",
    )
    assert (
        report["status"] == "stopped"
        and 0.02 <= report["cost"] < 0.03
        and len(outcome.requests("Do a 1")) < 7
    )
