"""Under GitHub Actions, Gemini CLI strips its children's variables. A lane is still itself there."""

import json
import shlex
import sys

import pytest

from lane_support import merged_files
from lanemem import children
from lanemem.clients import registry
from support import LANEMEM, ask, exported, run

WALLS = ("--user", "ines", "--app", "shop")
ERROR, FIX = "ImportError: libtide.so.4: cannot open shared object file", "export TIDE_PREFIX first"


@pytest.mark.parametrize("sign", [{"GITHUB_SHA": "0" * 40}, {"SURFACE": "Github"}], ids=["sha", "surface"])
def test_the_shell_the_hooks_and_the_server_keep_the_lanes_identity(sign, clients, repository, tmp_path):
    env = {"LANEMEM_HOME": str(tmp_path / "elsewhere"), "HOME": str(clients.home)}
    run("connect", "gemini", env=env)
    run("add", "error-solution", f"{ERROR} :: {FIX}", *WALLS, env=env)
    library = "import lanemem; lanemem.Memory().add('by the library')"
    steps = [
        {"shell": "printf 'ImportError: lib%s.so.4: cannot open shared object file' tide >&2; exit 1"},
        {"shell": 'echo "other=[$DEPLOY_TARGET]" > made.txt; cat made.txt'},
        {"shell": f"{LANEMEM} add incident 'by the shell'"},
        {"shell": shlex.join([sys.executable, "-c", library])},
        {"mcp": "add", "with": {"text": "by the server"}},
        {"shell": f"{LANEMEM} lane pass"},
    ]
    (tmp_path / "plan.toml").write_text("[[lane]]\nname = 'api'\ngoal = 'TASK-ONE'")
    mega = [LANEMEM, "mega", "--plan", str(tmp_path / "plan.toml"), "--client", "gemini", "--json", *WALLS]
    settings = {"LANEMEM_MEMORY_KINDS": "incident", "LANEMEM_LANES_MAX_ATTEMPTS": "1"}
    outcome = clients.run(
        {"TASK-ONE": steps}, (mega, ""), env=env | sign | settings | {"DEPLOY_TARGET": "production"}
    )
    report, requests = json.loads(outcome.results[0]["stdout"]), outcome.requests("TASK-ONE")
    assert (report["status"], merged_files(report)) == ("passed", {"made.txt"})
    assert [FIX in request for request in requests[:2]] == [False, True]
    assert "other=[]" in requests[2], "Gemini should still strip what is not lanemem's"
    written = {}
    for row in exported(env=env):
        written[row["text"]] = [row[key] for key in ("agent", "run", "lane", "user", "app")]
    for text in ("by the shell", "by the library", "by the server"):
        assert written[text] == ["api", report["run"], "api", "ines", "shop"]
    assert not (repository / ".git/lanemem").exists()


def copies_of(**variables):
    started = registry.named("gemini").starting_environment({children.SUPERVISED: "run/1/", **variables})
    return {name: value for name, value in started.items() if name.startswith("GEMINI_CLI_")}


def lane_of_a_write(env):
    ref = ask("add", "episode", "heron", "--wait", env=env)["ref"]
    return ask("show", ref)["lane"]


def test_what_the_agent_sets_or_unsets_wins_over_the_copies():
    stripped = copies_of(LANEMEM_LANE="api")
    assert lane_of_a_write(stripped) == "api"
    assert lane_of_a_write(stripped | {"LANEMEM_LANE": "web"}) == "web"
    assert lane_of_a_write(stripped | {children.SUPERVISED: "run/1/"}) is None


def test_only_our_variables_are_copied_and_a_stripped_process_keeps_its_mark():
    stripped = copies_of(LANEMEM_PORT="4100", DEPLOY_TOKEN="invented")
    assert stripped == {"GEMINI_CLI_LANEMEM_SUPERVISED": "run/1/", "GEMINI_CLI_LANEMEM_PORT": "4100"}
    assert children.supervisor_mark(stripped) == "run/1/"
