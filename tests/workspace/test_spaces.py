"""Unicode's other spaces, which phones, editors and `date` write, are read as plain ones."""

import json
from datetime import UTC, date

import pytest

from lanemem import text, times
from lanemem.config import Settings
from lanemem.workspace import checks, dates, inbox_text, notes
from support import ask, messages, samples

EVENING = times.parse("2026-03-02T18:10Z")
each_space = pytest.mark.parametrize("space", ["\u00a0", "\u202f", "\u2009", "\u3000"])


def test_an_inbox_heading_has_the_right_time_and_the_body_its_own_spaces(memory_folder):
    (memory_folder / "cron-inbox.md").write_text(
        "## [2026-03-02 6:10\u202fPM] Pond\u00a0Watch -- Evening\n4\u00a0cm\n\n"
        "## [2026-03-03\u00a006:10] Pond -- Morning\ny\n"
    )
    assert [(m["at"], m["source"], m["body"]) for m in messages()] == [
        ("2026-03-02T18:10:00Z", "Pond Watch", "4\u00a0cm"),
        ("2026-03-03T06:10:00Z", "Pond", "y"),
    ]


@each_space
@pytest.mark.parametrize(
    "written",
    [
        "2026-03-02 6:10 PM",
        "2026-03-02 6:10  p. m.",
        "2026\u201103\u201102\t19:10 CET",
        "March 2, 2026 at 1:10\u200bPM EST",
        "Mon Mar  2 18:10:00 UTC 2026",
        "2 Mar 2026 20:10 +02:00",
    ],
)
def test_a_date(written, space):
    stamp = dates.find(written.replace(" ", space))
    assert (stamp.moment(UTC), stamp.end) == (EVENING, len(written))


@each_space
@pytest.mark.parametrize(("path", "expected"), samples("inbox", ".md"))
def test_every_inbox_sample(path, expected, space):
    def read(source):
        return [(e.stamp, e.source, e.title, text.squeezed(e.body)) for e in inbox_text.read(source).entries]

    assert read(path.read_text().replace(" ", space)) == read(path.read_text())


@each_space
def test_a_daily_log(space):
    source = "## 6:10 PM -- Kiln\n- loaded\n- 7:10 PM fired\n".replace(" ", space)
    blocks = notes.blocks(source, date(2026, 3, 2), None, UTC)
    assert [(block.title, block.at) for block in blocks] == [
        ("Kiln", EVENING),
        ("Kiln", EVENING + 3600 * times.SECOND),
    ]


@each_space
def test_a_check_a_due_date_and_a_length_of_time(space, memory_folder):
    written = f"2026-03-02{space}6:10{space}PM"
    (memory_folder / "heartbeat-state.json").write_text(json.dumps({"lastChecks": {"mail": written}}))
    assert checks.last_done(Settings())["mail"] * times.SECOND == EVENING
    ask("loop", "open", "task", "Feed the fish", "--due", written)
    assert [loop["due"] for loop in ask("loop", "list")["loops"]] == ["2026-03-02T18:10:00Z"]
    assert times.duration("due", f"2{space}hours") == 7200
