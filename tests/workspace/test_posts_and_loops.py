import json
from pathlib import Path

from lane_support import WRITE, lane, merged_files
from support import LANEMEM, ROOT, append, ask, days_ago, run

TEXT = "Our spring fair opens on Saturday with forty stalls and live music"


def test_of_sixteen_racing_agents_one_wins(spawn, either_queue):
    run("drain")
    racers = [
        spawn(LANEMEM, "post", "claim", "Mastodon", TEXT + "!" * n, "--agent", f"a{n}", "--json", stdout=-1)
        for n in range(16)
    ]
    answers = [json.load(racer.stdout) for racer in racers]
    assert sorted(racer.wait() for racer in racers) == [0] + [1] * 15
    assert [post["id"] for post in ask("post", "list")["posts"]] == [a["id"] for a in answers if a["claimed"]]


def test_a_near_copy_gets_the_earlier_link_and_others_are_fine():
    claim = run("post", "claim", "mastodon", TEXT).stdout.strip()
    run("post", "done", claim, "https://example.org/1")
    near = "The spring fair opens Saturday: forty stalls, live music! #fair"
    assert ask("post", "claim", "mastodon", near, code=1)["url"] == "https://example.org/1"
    for platform, text in (
        ("forum", TEXT),
        ("mastodon", "The autumn market needs helpers"),
        ("x", "Release 1.2 is out now"),
        ("x", "Release 1.3 is out now"),
    ):
        assert ask("post", "claim", platform, text)["claimed"]
    run("post", "release", claim, code=1)
    run("render")
    log = Path("memory/mastodon-posts.md").read_text()
    assert "**Posted:**" in log and "**Thread/URL:** https://example.org/1" in log and "autumn" not in log
    assert len(ask("post", "list", "mastodon")["posts"]) == 2


def test_an_unused_claim_expires_or_is_released():
    run("post", "claim", "x", TEXT, env={"LANEMEM_POSTS_CLAIM_SECONDS": "0"})
    run("post", "release", ask("post", "claim", "x", TEXT)["id"])
    assert ask("post", "claim", "x", TEXT)["claimed"]


def test_a_post_that_only_the_log_knows_counts(memory_folder):
    (memory_folder / "platform-posts.md").write_bytes(
        (ROOT / "tests/samples/logs/platform-posts.md").read_bytes()
    )
    assert (
        ask("post", "claim", "platform", "Spring fair: stalls open", code=1)["url"]
        == "https://example.org/p/1"
    )


def loop_line(key, age, **fields):
    return {
        "op": "enter",
        "at": days_ago(age),
        "entries": [{"type": "loop", "key": key, "agent": "main", "fields": {"text": key, **fields}}],
    }


def test_loops_surface_when_due_or_cold_and_due_ones_are_in_context(home):
    append(home, loop_line("cold", 9), loop_line("parked", 9, priority="parked"), loop_line("fresh", 1))
    due = ask("loop", "open", "question", "Is the pump insured", "--due", "2026-01-01", "--priority", "low")[
        "id"
    ]
    run("loop", "open", "Renew the lease", "--due", "3d", "--priority", "high")
    run(
        "loop",
        "open",
        "thought",
        "A secret wish",
        "--due",
        "today",
        "--agent",
        "api",
        "--visibility",
        "private",
    )
    assert [loop["text"] for loop in ask("loop", "list")["loops"]] == [
        "Is the pump insured",
        "Renew the lease",
        "cold",
        "fresh",
        "parked",
    ]
    assert [loop["id"] for loop in ask("loop", "surface")["loops"]] == [due, "cold"]
    context = run("context").stdout
    assert "pump insured" in context and "lease" not in context and "wish" not in context
    run("loop", "touch", "cold", "--note", "still on it")
    assert ask("loop", "close", due, "--dropped")["status"] == "dropped"
    assert (ask("loop", "surface")["loops"], run("context").stdout) == ([], "")
    run("loop", "close", due, code=1)
    assert "tomorrow" in run("loop", "open", "x", "--due", "soonish", code=2).stderr
    assert "Did you mean 'task'" in run("loop", "open", "taks", "x", code=2).stderr


def test_a_promoted_loop_really_becomes_a_memory_or_a_feature(repository, tmp_path):
    question, task, other = (
        ask("loop", "open", text)["id"] for text in ("Which port", "Add a footer", "Add a logo")
    )
    ref = ask("loop", "promote", question, "--kind", "decision", "--text", "Port 7421")["became"]
    assert ask("show", ref)["text"] == "Port 7421"
    (tmp_path / "plan.toml").write_text(lane("web", "test -f web-1"))
    run("mega", "--plan", tmp_path / "plan.toml", "--command", WRITE)
    run("loop", "promote", task, "--feature-of", "web", "--check", f"test -f loop-{task}")
    assert merged_files(ask("resume")) == {"web-1", f"loop-{task}"}
    (tmp_path / "f.json").write_text('{"features": [] /* mine */}')
    run("loop", "promote", other, "--feature-of", tmp_path / "f.json")
    assert ask("lane", "show", tmp_path / "f.json")["next"]["description"] == "Add a logo"
    assert ask("loop", "list")["loops"] == []


def test_post_logs_drift_and_links_and_versions_tell_posts_apart(memory_folder):
    (memory_folder / "reddit-posts.md").write_text(
        "## December\n- 2026-12-01 How to prune apple trees https://example.org/1\n- "
        "2026-12-02 Best compost for tomatoes https://example.org/2\n"
    )
    (memory_folder / "platform-posts.md").write_text(
        "## [2026-03-02 14:30] Spring fair\nSee https://example.org/other\n- "
        "**Platform:** Mastodon\n- **Thread/URL:** https://example.org/3\n"
    )
    assert (
        ask("post", "claim", "reddit", "Best compost for tomatoes", code=1)["url"] == "https://example.org/2"
    )
    assert ask("post", "claim", "mastodon", "Spring fair", code=1)["url"] == "https://example.org/3"
    for text in ("1.2", "2.1", "https://example.org/watch?v=aaa", "https://example.org/watch?v=bbb"):
        run("post", "claim", "x", f"The new release is out with faster search: {text}")
