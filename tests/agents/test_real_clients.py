"""Only the requests that the model server receives prove that memory reached the model."""

import pytest

from support import LANEMEM, ask, run

HEADLESS = {
    "claude": ["claude", "-p", "--permission-mode", "acceptEdits", "--allowedTools", "Bash,mcp__lanemem"],
    # The flag stands in for the user's review of the hooks.
    "codex": ["codex", "exec", "-s", "workspace-write", "--dangerously-bypass-hook-trust", "-"],
}
ERROR = "ImportError: libtide.so.4: cannot open shared object file"
FIX = "export TIDE_PREFIX before the build"


@pytest.fixture(params=HEADLESS)
def client(request, clients, repository):
    run("connect", request.param, env={"HOME": str(clients.home)})
    clients.trust_project(repository)
    return request.param


def session(client, prompt, agent="main"):
    lane = [] if agent == "main" else [f"LANEMEM_LANE={agent}"]
    return ["env", f"LANEMEM_AGENT={agent}", *lane, *HEADLESS[client]], prompt


def test_one_agents_fix_reaches_anothers_next_request(client, clients, repository, tmp_path):
    (repository / "build.sh").write_text(f"echo '/home/web/app.py:12: {ERROR}' >&2; exit 1")
    # The first agent works while the second waits for the model, so its fix cannot have come at the start.
    # A command cannot do the waiting, since Codex goes on without one that takes ten seconds.
    gate = str(tmp_path / "gate")
    add = {"mcp": "add", "with": {"kind": "error-solution", "text": f"{ERROR} :: {FIX}"}}
    scripts = {"TASK-WEB": [{"shell": "true", "gate": gate}, {"shell": "sh build.sh"}], "TASK-API": [add]}
    both = """echo TASK-WEB restyle the banner | LANEMEM_AGENT=web LANEMEM_LANE=web "$@" &
        while [ ! -e "$0.waiting" ]; do sleep 0.1; done
        echo TASK-API | LANEMEM_AGENT=api LANEMEM_LANE=api "$@"; touch "$0.open"; wait"""
    outcome = clients.run(scripts, (["sh", "-c", both, gate, *HEADLESS[client]], ""))
    assert [FIX in request for request in outcome.requests("TASK-WEB")] == [False, False, True]
    [hit] = ask("recall", "libtide")["hits"]
    assert (hit["agent"], hit["lane"]) == ("api", "api")


@pytest.mark.parametrize("name", [*HEADLESS, "gemini"])
def test_a_fix_that_nobody_wrote_down_reaches_anothers_next_request(name, clients, repository):
    run("connect", name, env={"HOME": str(clients.home)})
    clients.trust_project(repository)
    (repository / "build.sh").write_text(f"test -e $1.conf || {{ echo '{ERROR}' >&2; exit 1; }}")
    build = {"shell": "sh build.sh api"}
    scripts = {
        "TASK-API": [build, {"write": str(repository / "api.conf")}, build],
        "TASK-WEB": [{"shell": "sh build.sh web"}],
    }
    # With --skip-trust, Gemini CLI would start but load none of the project's hooks.
    command = HEADLESS.get(name, ["GEMINI_CLI_TRUST_WORKSPACE=true", "gemini", "--yolo"])
    sessions = [
        (["env", f"LANEMEM_AGENT={lane}", f"LANEMEM_LANE={lane}", *command], f"TASK-{lane.upper()}")
        for lane in ("api", "web")
    ]
    before, after = clients.run(scripts, *sessions).requests("TASK-WEB")
    assert "Changed api.conf" not in before
    for expected in ("lane api", "Changed api.conf.", "+ written by the model"):
        assert expected in after


def test_a_session_gets_context_and_is_captured_and_checked(client, clients, repository):
    run("inbox", "post", "The pump was restarted")
    run("add", "decision", "The heron service listens on port 7421")
    run("add", "decision", "Otters are logged in UTC")
    steps = [
        {"write": str(repository / "rates.py")},
        {"mcp": "recall", "with": {"query": "otters"}},
        {"say": 'As we decided earlier, "every port is 9999 from today".'},
        {"say": "As we decided earlier, it is 9999."},
    ]
    outcome = clients.run({"TASK-ONE": steps}, session(client, "TASK-ONE which port does heron use?"))
    first, _, recalled, blocked = outcome.requests("TASK-ONE")
    for expected in ("The pump was restarted", "port 7421", "Recall first", "- lanemem: "):
        assert expected in first
    assert "Otters are logged" in recalled and "Otters are logged" not in first
    assert "is in no stored memory" in blocked and outcome.results[0]["code"] == 0
    captured = [hit["text"] for hit in ask("timeline", "--kind", "capture")["hits"]]
    assert captured == [
        f"A {client} session ended",
        "Created rates.py (code, impact 0.5)",
        f"A {client} session started",
    ]


def test_words_from_the_real_transcript_may_be_quoted(client, clients):
    steps = [{"say": 'As we agreed earlier, "the gulls get no more than two fish".'}]
    prompt = "TASK-ONE remember that the gulls get no more than two fish"
    assert len(clients.run({"TASK-ONE": steps}, session(client, prompt)).requests("TASK-ONE")) == 1


def test_a_broken_home_does_not_break_the_session(client, clients):
    run("add", "episode", "x", "--wait")
    with open(f"{run('home').stdout.strip()}/stores/main.sqlite", "wb") as store:
        store.write(b"not a database" * 100)
    outcome = clients.run({"TASK-ONE": [{"shell": "false"}]}, session(client, "TASK-ONE"))
    assert len(outcome.requests("TASK-ONE")) == 2 and outcome.results[0]["code"] == 0


def test_a_claude_subagent_gets_context_of_its_own(clients, repository):
    run("connect", "claude", "--command", LANEMEM, env={"HOME": str(clients.home)})
    run("inbox", "post", "The pump was restarted")
    scripts = {"TASK-ONE": [{"subagent": "TASK-SUB"}], "TASK-SUB": []}
    [request] = clients.run(scripts, session("claude", "TASK-ONE")).requests("TASK-SUB")
    assert "The pump was restarted" in request
