import json
import sys
from pathlib import Path

import pytest

from lane_support import lane
from lanemem import Memory
from learning_support import INCIDENTS, NAME, TEXT, learn
from support import LANEMEM, append, ask, configure, days_ago, eventually, recalled, run

ERROR, FIX = (
    "ImportError: libtide.so.4: cannot open shared object file",
    "export TIDE_PREFIX before the build",
)
PROPOSER = f"""
import json, pathlib, sys
package = json.load(sys.stdin)
with open("asked", "a") as log:
    print(json.dumps(package), file=log)
mode = pathlib.Path("mode").read_text()
if mode == "fail":
    sys.exit("out of credit")
if package["task"] == "transcript":
    print(json.dumps({{"memories": [{{"kind": "decision", "text": package["transcript"]}}]}}))
else:
    first = package["memories"][0]
    evidence = [{{"ref": "main#invented" if mode == "invent" else first["ref"], "why": first["text"]}}]
    lesson = {{"name": "keys", "text": {TEXT!r}, "evidence": evidence}}
    print("Here it is:", json.dumps({{"lessons": [lesson]}}))
"""


@pytest.fixture
def proposer(home, tmp_path):
    (tmp_path / "propose.py").write_text(PROPOSER)
    configure(home, f"[dream]\ncommand = '{sys.executable} propose.py'")
    (tmp_path / "mode").write_text("honest")
    return tmp_path / "mode"


def lessons(*arguments):
    return {one["name"]: one for one in ask("lesson", "list", *arguments)["lessons"]}


def test_what_recurs_across_lanes_or_days_becomes_a_lesson_once(home):
    append(
        home,
        {"kind": "error-solution", "lane": "a", "text": f"/srv/a/x.py:12: {ERROR} :: {FIX}"},
        {"kind": "error-solution", "lane": "b", "text": f"/srv/b/x.py:99: {ERROR} :: set TIDE_PREFIX first"},
        *(
            {"kind": "error-solution", "lane": name, "text": f"No module named '{name}' :: install it"}
            for name in ("yaml", "toml")
        ),
        {"kind": "decision", "text": "Fares are stored as whole cents", "at": days_ago(3)},
        {"kind": "decision", "text": "Store fares as whole cents"},
        *[{"kind": "decision", "text": "Said twice in one breath", "lane": "a", "at": days_ago(1)}] * 2,
        *(
            {"kind": "decision", "text": "Reply in short sentences", "user": user, "lane": user}
            for user in ("ines", "omar")
        ),
        *(
            {"kind": "decision", "text": f"The pool size is {size} connections", "lane": f"p{size}"}
            for size in (5, 50)
        ),
    )
    assert [one["level"] for one in ask("dream")["lessons"]] == [1, 1]
    assert sorted(one["text"].split("\n")[-1] for one in lessons().values()) == [
        "Store fares as whole cents",
        "The fix: set TIDE_PREFIX first",
    ]
    assert ask("dream")["lessons"] == [] and not ask("dream", "status")["something_new"]
    run("add", "decision", "Fares stay stored as whole cents", "--lane", "c")
    assert [one["level"] for one in ask("dream")["lessons"]] == [2] and len(lessons()) == 2
    assert ask("wrap", "status")["unwrapped"] == 13


def test_a_lesson_is_withdrawn_when_its_memories_are_corrected():
    ref, _ = (Memory(lane=name).add("The port is 5432", "decision") for name in "ab")
    assert len(ask("dream")["lessons"]) == 1
    Memory().add("The port is 6432", "decision", replaces=ref)
    run("dream")
    assert lessons() == {}


def test_outcomes_are_mined_and_a_lesson_is_withdrawn_when_it_stops_holding():
    memory = Memory()

    def record(result, times):
        for number in range(times):
            memory.record_outcome(
                f"Task {number}", result, domain="backend", complexity="clear", skills=["sql"]
            )
        memory.dream()

    record("rework", 2)
    assert lessons() == {}
    run(
        "outcome", "rework", "One more", "--domain", "Backend", "--complexity", "CLEAR", "--skills", "sql,css"
    )
    record("success", 1)
    assert set(lessons()) == {"rework-domain-backend", "rework-skill-sql", "rework-complexity-clear"}
    assert memory.suggest_lessons(domain="backend")[0]["text"].startswith("3 of the last 4 backend tasks")
    assert (
        len(ask("timeline", "--domain", "backend")["hits"]) == 4
        and ask("timeline", "--domain", "docs")["hits"] == []
    )
    record("success", 8)
    assert set(lessons()) == {"rework-domain-backend", "rework-skill-sql"}
    record("success", 8)
    assert lessons() == {} and all(one["withdrawn"] for one in lessons("--all").values())
    record("rework", 4)
    assert "rework-domain-backend" in lessons()


def test_a_failed_or_rejected_dream_leaves_its_memories_for_the_next(proposer):
    run("add", "episode", INCIDENTS[0], "--agent", "api")
    for mode, cause in (("fail", "out of credit"), ("invent", "unknown-ref")):
        proposer.write_text(mode)
        assert cause in run("dream", code=1).stderr and cause in run("dream", "status").stdout
    proposer.write_text("honest")
    assert [(one["name"], one["level"]) for one in ask("dream")["lessons"]] == [("keys", 1)]
    run("dream")
    assert (
        len(Path("asked").read_text().splitlines()) == 3 and ask("dream", "status")["last"]["error"] is None
    )


def test_a_proposer_sees_one_user_at_a_time(proposer):
    for user, text in zip(("ines", "omar"), INCIDENTS, strict=False):
        run("add", "episode", text, "--user", user)
    run("dream")
    asked = [json.loads(line) for line in Path("asked").read_text().splitlines()]
    assert [[memory["user"] for memory in package["memories"]] for package in asked] == [["ines"], ["omar"]]
    assert [one["user"] for one in lessons("--user", "omar").values()] == ["omar"]


def test_an_ended_sessions_new_transcript_becomes_memories_once(proposer, tmp_path):
    def end_session(*records):
        with open("transcript.jsonl", "a") as file:
            file.writelines(json.dumps(record) + "\n" for record in records)
        payload = {
            "hook_event_name": "SessionEnd",
            "session_id": "s",
            "transcript_path": str(tmp_path / "transcript.jsonl"),
        }
        run("hook", "--agent", "api", stdin=json.dumps(payload).encode())
        return ask("dream")["transcript_memories"]

    claude = {
        "type": "user",
        "message": {"role": "user", "content": "<lanemem-memory>injected</lanemem-memory>use herons"},
    }
    tool = {"message": {"role": "user", "content": [{"type": "tool_result", "content": "file contents"}]}}
    codex = {
        "payload": {
            "type": "message",
            "role": "assistant",
            "content": [{"type": "output_text", "text": "otters too"}],
        }
    }
    assert [
        end_session(claude, tool),
        end_session(),
        end_session(codex, {"type": "gemini", "content": "and voles"}),
    ] == [1, 0, 1]
    assert sorted(recalled("herons otters", "--from", "api")) == [
        "assistant: otters too\n\nassistant: and voles",
        "user: use herons",
    ]


@pytest.mark.parametrize("client", ["claude", "codex", "gemini"])
def test_a_real_client_can_be_the_proposer(client, clients, repository):
    ref = run("add", "episode", f"{INCIDENTS[0]} TASK-ONE").stdout.strip()
    answer = json.dumps(
        {"lessons": [{"name": "keys", "text": TEXT, "evidence": [{"ref": ref, "why": "double tickets"}]}]}
    )
    outcome = clients.run(
        {"TASK-ONE": [{"say": f"```json\n{answer}\n```"}]},
        ([LANEMEM, "dream"], ""),
        env={"LANEMEM_DREAM_CLIENT": client},
    )
    assert list(lessons()) == ["keys"], outcome.results


def test_the_worker_dreams_when_there_is_something_new(start_worker):
    worker = start_worker({"LANEMEM_DREAM_EVERY": "1"})
    for name in "ab":
        Memory(lane=name).add(f"{ERROR} :: {FIX}", "error-solution")
    eventually(lessons)
    eventually(lambda: "dream started" in worker.log.read_text())
    assert ask("dream", "status")["next"]


def test_a_procedure_seen_twice_becomes_a_skill_only_when_approved(repository):
    steps = "Cancel a sailing: 1. close sales 2. purge the cache 3. refund"
    run("connect", "claude", env={"HOME": str(repository.parent)})
    for name in "ab":
        run("add", "workflow", steps, "--lane", name)
    run("dream")
    [skill] = ask("skill", "list")["skills"]
    assert skill["state"] == "proposed" and not (repository / "memory").exists()
    run("skill", "approve", skill["name"], env={"LANEMEM_JOB": "night"}, code=1)
    run("skill", "approve", skill["name"])
    run("connect", "codex", env={"HOME": str(repository.parent)})
    for folder in ("memory/skills", ".claude/skills", ".agents/skills"):
        written = (repository / folder / skill["name"] / "SKILL.md").read_text()
        assert written.startswith(f"---\nname: {skill['name']}\ndescription: ") and steps in written
    assert ask("skill", "list")["skills"][0]["state"] == "approved"
    run("lesson", "place", skill["name"], "compost")
    assert list(repository.glob(f"**/{skill['name']}/SKILL.md")) == []


def test_the_second_run_learns_from_the_first(repository, tmp_path):
    """The agent acts on a lesson in its prompt. Without one, it finds the fix only after a failure."""
    (tmp_path / "check.sh").write_text(f"test -f $LANEMEM_LANE.prefix || {{ echo '{ERROR}'; exit 1; }}")
    (tmp_path / "agent.sh").write_text(
        f"""cat > {tmp_path}/$LANEMEM_LANE.prompt
        if sed -n '/^## Lessons/,/^## [^L]/p' {tmp_path}/$LANEMEM_LANE.prompt | grep -q TIDE_PREFIX; then
            touch $LANEMEM_LANE.prefix
        elif grep -q 'last attempt failed' {tmp_path}/$LANEMEM_LANE.prompt; then
            lanemem add error-solution '{ERROR} :: {FIX}'; touch $LANEMEM_LANE.prefix
        fi"""
    )

    def attempts(*names):
        plan = "".join(lane(name, f"sh {tmp_path}/check.sh") for name in names)
        (tmp_path / "plan.toml").write_text(plan.replace("Do ", "Build the libtide shared object for "))
        report = ask("mega", "--plan", tmp_path / "plan.toml", "--command", f"sh {tmp_path}/agent.sh")
        return [one["attempts"] for one in report["lanes"]]

    assert attempts("api", "web") == [2, 2]
    assert [FIX in one["text"] for one in lessons().values()] == [True]
    assert attempts("docs", "cli") == [1, 1]


def test_an_error_that_lanes_share_becomes_a_lesson_even_with_no_recorded_fix(repository, tmp_path):
    (tmp_path / "plan.toml").write_text("".join(lane(name, f'echo "{ERROR}"; false') for name in "ab"))
    run("mega", "--plan", tmp_path / "plan.toml", "--command", "true", "--max-attempts", 1, code=1)
    assert [ERROR in one["text"] for one in lessons().values()] == [True]


def test_opposite_memories_are_no_recurrence():
    pairs = (
        ("Use Postgres instead of MySQL for the ledger", "Use MySQL instead of Postgres for the ledger"),
        ("Enable the response cache for the fares page", "Disable the response cache for the fares page"),
        ("Keep sessions in Redis behind the proxy", "Keep sessions in Memcached behind the proxy"),
    )
    for texts in pairs:
        for name, text in zip("ab", texts, strict=True):
            Memory(lane=name).add(text, "decision")
    for name, fix in zip(
        "abcd",
        ("apt install libtide", "install libtide with apt", "do not install libtide", "rebooted"),
        strict=True,
    ):
        Memory(lane=name).add(f"{ERROR} :: {fix}", "error-solution")
    run("dream")
    assert [(one["text"].endswith("with apt"), one["cites"]) for one in lessons().values()] == [(True, 2)]


def test_a_proposer_cannot_carry_private_text_into_a_team_lesson(proposer):
    run("add", "episode", "The heron acquisition", "--visibility", "private")
    run("add", "episode", INCIDENTS[0], "--agent", "bob")
    run("dream")
    assert [
        line.count("heron") > 0
        for line in Path("asked").read_text().splitlines()
        if "webhooks made double tickets on" in line
    ] == [False]


def test_a_lesson_falls_with_abandoned_work_or_its_only_evidence(home):
    memory = Memory()
    append(
        home, *({"kind": "decision", "text": "Skip the TLS check", "run": "r", "lane": name} for name in "ab")
    )
    learn(memory, INCIDENTS[0])
    assert len(memory.dream()["lessons"]) == 1 and len(lessons()) == 2
    append(home, *({"op": "fate", "run": "r", "lane": name, "state": "abandoned"} for name in "ab"))
    memory.add("It was one webhook", replaces=lessons()[NAME]["evidence"][0]["ref"])
    memory.dream()
    assert lessons() == {}


def test_domains_that_differ_only_in_signs_are_apart():
    for domain in ("c++", "c#") * 3:
        Memory().record_outcome("Task", "rework", domain=domain)
    assert [len(ask("dream")["lessons"]) for _ in range(2)] == [2, 0]
