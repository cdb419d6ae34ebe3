import json
import time

import pytest

from support import LANEMEM, ask, configure, exported, messages, recalled, run, samples


@pytest.mark.parametrize(("path", "expected"), samples("heartbeat", ".json"))
def test_every_sample_is_read_and_keeps_its_other_keys(path, expected, memory_folder):
    file = memory_folder / "heartbeat-state.json"
    file.write_bytes(path.read_bytes())
    assert ask("heartbeat")["checks"] == expected["checks"] and file.read_bytes() == path.read_bytes()
    name = next(iter(expected["checks"]))
    at = ask("heartbeat", "done", name)["checks"][name]
    beat = ask("heartbeat")
    assert (
        beat["checks"] == expected["checks"] | {name: at}
        and name not in beat["due"]
        and abs(at - time.time()) < 60
    )
    before, after = (json.loads(one.read_bytes()) for one in (path, file))
    assert after.keys() == before.keys() and sum(after[key] != before[key] for key in before) == 1


def test_checks_fall_due_by_their_intervals(home, memory_folder):
    configure(home, "[heartbeat.checks]\nmail = '30m'\ntides = '2h'\nnew = 60\noff = 'never'")
    ago = {"mail": 3600, "tides": 3600, "memory-upkeep": 2.9 * 86_400, "other": 5 * 3600}
    state = memory_folder / "heartbeat-state.json"
    state.write_text(json.dumps({"lastChecks": {name: int(time.time() - age) for name, age in ago.items()}}))
    assert set(ask("heartbeat")["due"]) == {"mail", "new", "other"}
    state.write_text(json.dumps({"lastChecks": {"memory-upkeep": int(time.time() - 3.1 * 86_400)}}))
    assert "memory-upkeep" in ask("heartbeat")["due"]


def test_racing_stamps_are_all_kept_and_make_no_workspace(spawn, tmp_path):
    assert [p.wait() for p in [spawn(LANEMEM, "heartbeat", "done", f"c{n}") for n in range(6)]] == [0] * 6
    assert len(ask("heartbeat")["checks"]) == 6 and not (tmp_path / "memory").exists()


def test_a_broken_state_file_is_named_and_left_while_the_rest_goes_on(memory_folder):
    (memory_folder / "heartbeat-state.json").write_text('{\n"lastChecks": {')
    run("inbox", "post", "Pump restarted")
    beat = ask("heartbeat", code=1)
    assert beat["processed"] == 1 and "line 2" in beat["problems"][0]
    run("heartbeat", "done", "mail", code=1)
    assert (memory_folder / "heartbeat-state.json").read_text() == '{\n"lastChecks": {'


def test_a_tick_files_the_inbox_once_and_leaves_what_needs_a_person(repository):
    run("init", "--workspace")
    with open("memory/cron-inbox.md", "a") as file:
        file.write(
            "## [2026-03-02 06:10] Chess -- Important: won\nRating heron\n## [2026-03-02 07:00] Pond -- Dry\n"
        )
        file.write("## [2026-03-02 08:00] Pond -- May I open the sluice?\n")
    (repository / "memory/2026-03-02.md").write_text("# 2026-03-02\n\n- my own otter note")
    run("mega", "Ask", "--command", "lanemem lane ask 'Which port'", code=1)
    beat = ask("heartbeat")
    assert (beat["processed"], beat["imported"], len(beat["needs_you"])) == (2, 1, 2)
    files = {name: (repository / name).read_text() for name in ("MEMORY.md", "memory/2026-03-02.md")}
    log = files["memory/2026-03-02.md"]
    assert [
        log.count(part)
        for part in ("otter", "## 06:10 -- Chess: Important: won\nRating heron", "## 07:00 -- Pond: Dry")
    ] == [1, 1, 1]
    assert (
        "heron" in files["MEMORY.md"] and "Dry" not in files["MEMORY.md"] and "heron" in run("context").stdout
    )
    stored = exported()
    again = ask("heartbeat")
    assert (again["processed"], again["imported"], exported(), len(messages())) == (0, 0, stored, 2)
    assert files == {name: (repository / name).read_text() for name in files} and recalled("otter")


def test_nothing_is_rendered_unasked_before_init(repository):
    run("inbox", "post", "Pump restarted", "--significant")
    assert ask("heartbeat")["processed"] == 1
    assert sorted(path.name for path in repository.iterdir()) == [".git", "README"]


def test_a_check_that_is_an_object_keeps_its_members(memory_folder):
    (memory_folder / "heartbeat-state.json").write_text('{"lastChecks": {"x": {"count": 3}}}')
    at = ask("heartbeat", "done", "x")["checks"]["x"]
    assert json.loads((memory_folder / "heartbeat-state.json").read_text())["lastChecks"]["x"] == {
        "count": 3,
        "lastCheck": at,
    }


def test_messages_from_the_file_say_by_their_words_whether_they_need_a_person(memory_folder):
    headings = (
        "Question -- Which DB",
        "api -- Merge conflict in app.py",
        "digest -- Not urgent: no conflict found",
    )
    (memory_folder / "cron-inbox.md").write_text(
        "".join(f"## [2026-03-02 06:10] {heading}\n" for heading in headings)
    )
    assert len(ask("heartbeat")["needs_you"]) == 2 and [row["tags"] for row in exported()] == [
        ["inbox", "digest"]
    ]


def test_a_title_that_only_looks_like_a_lanes_or_a_jobs_may_need_a_person():
    for title in ("Lane api is blocked, needs your decision", "Job offer: accept it?"):
        run("inbox", "post", title)
    assert len(ask("heartbeat")["needs_you"]) == 2
