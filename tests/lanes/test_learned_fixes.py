"""Fixes at the supervisor's checks, for an agent that has no hooks."""

from pathlib import Path

import pytest

from lane_support import commit, lane
from support import ask, run

ERROR = "ImportError: libtide.so.4: cannot open shared object file"
# The error is buried, so the end of the output that a prompt quotes does not have it.
CHECK = f"""grep -qs /opt/tide $LANEMEM_LANE.conf && exit 0
    echo "{ERROR}"; seq 5000; exit 1"""
# Only the lane `api` can work the fix out. The others need it in their prompt.
AGENT = """cat > $OUT/$LANEMEM_LANE.prompt
    touch $LANEMEM_LANE.conf
    grep -q 'last attempt failed' $OUT/$LANEMEM_LANE.prompt || exit 0
    if [ $LANEMEM_LANE = api ] || grep -q '+ prefix = /opt/tide' $OUT/$LANEMEM_LANE.prompt; then
        echo 'prefix = /opt/tide' > $LANEMEM_LANE.conf
    fi"""


@pytest.fixture
def start(repository, tmp_path):
    commit({"check.sh": CHECK})

    def start(*lanes, agent=AGENT, options=(), code=0, env=None):
        (tmp_path / "plan.toml").write_text("".join(lanes))
        arguments = ("--plan", tmp_path / "plan.toml", "--command", agent, "--max-attempts", 2, *options)
        return ask("mega", *arguments, code=code, env={"OUT": str(tmp_path), **(env or {})})

    return start


def fixes():
    return [hit for hit in ask("timeline", "--kind", "error-solution")["hits"] if hit["current"]]


def test_a_fix_from_one_lanes_checks_is_in_the_next_lanes_prompt_and_in_the_report(start, tmp_path):
    start(lane("api", "sh check.sh"), lane("web", "sh check.sh", after=["api"]))
    [fix] = fixes()
    assert fix["text"] == f"{ERROR} :: Changed api.conf. Then `sh check.sh` passed."
    prompt = (tmp_path / "web.prompt").read_text()
    assert f"## Recorded fixes for this error\n- {fix['ref']} | error-solution" in prompt
    assert "lane api (merged)" in prompt and prompt.count("Changed api.conf") == 1
    [first] = Path(run("home").stdout.strip()).glob("runs/*/lanes/web/attempts/*1/prompt.md")
    assert "libtide" not in first.read_text()
    [met] = ask("report")["met_again"]
    assert (met["error"], met["lane"], met["from_lane"], met["result"]) == (ERROR, "web", "api", "helped")
    assert (
        f"web: {ERROR}\n    It got the fix {fix['ref']} from lane api, and the error" in run("report").stdout
    )


def test_a_fix_that_does_not_help_is_reported_so(start):
    run("add", "error-solution", f"{ERROR} :: reboot")
    start(lane("web", "sh check.sh"), code=1)
    assert "from main, but the error stayed." in run("report").stdout


def test_a_note_of_an_agent_without_hooks_is_joined_to_its_failed_check(start):
    noting = f"{AGENT}\nlanemem add error-solution 'the tide library is not on the default path'"
    start(lane("api", "sh check.sh"), agent=noting)
    [fix] = fixes()
    assert fix["text"].startswith("the tide library") and fix["paths"] == ["api.conf"]
    assert fix["solved_error"]["key_lines"] == [ERROR] and fix["solved_error"]["diff"]


def test_a_fix_whose_lane_was_not_merged_says_so(start, tmp_path):
    refusing = (
        "--setup",
        "pwd > place",
        "--check",
        '[ -n "$LANEMEM_LANE" ]',
    )  # So the merge is checked anew.
    start(lane("api", "sh check.sh"), options=refusing, code=1)
    start(lane("web", "sh check.sh"))
    assert "lane api (tried but not merged)" in (tmp_path / "web.prompt").read_text()
    assert "from lane api of the run" in run("report").stdout


@pytest.mark.parametrize(
    ("check", "second_attempt"),
    [
        (f'test -e $OUT/lucky || {{ echo "{ERROR}"; exit 1; }}', "touch $OUT/lucky"),
        ('python3 -B -c "import cart"', "echo 'TOTAL = 3' > cart.py"),
        ("grep -q done result.txt", "echo done > result.txt"),
    ],
)
def test_luck_and_unwritten_features_teach_nothing(start, check, second_attempt):
    start(
        lane("api", check), agent=f"touch work; if grep -q 'last attempt failed'; then {second_attempt}; fi"
    )
    assert fixes() == []


def test_the_setting_turns_it_off(start):
    start(lane("api", "sh check.sh"), env={"LANEMEM_FIXES_LEARN": "no"})
    assert fixes() == []


def test_a_run_without_memory_gets_no_fix(start, tmp_path):
    start(lane("api", "sh check.sh"))
    start(lane("web", "sh check.sh"), options=["--no-memory"], code=1)
    assert "Changed api.conf" not in (tmp_path / "web.prompt").read_text() and not ask("report")["met_again"]
