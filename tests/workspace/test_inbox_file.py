"""`memory/cron-inbox.md`: its shapes, and writers that race with the reader."""

import json
import os
import re
import time
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lane_support import lane, merged_files
from lanemem import text
from lanemem.inbox import messages as inbox
from lanemem.workspace import inbox_text
from support import (
    LANEMEM,
    ask,
    configure,
    eventually,
    files_holding,
    git,
    messages,
    run,
    run_script,
    samples,
    session,
)

pytestmark = pytest.mark.on_disk

HEADER = "# Cron Inbox\n\n"
ENTRY = "## [2026-03-02 06:10] Pond -- Level alert\nWater rose, café.\n"
KILLED_AT = """
import os, sys
from lanemem.access.session import Session
from lanemem.config import Settings
from lanemem.workspace import intake
left = int(sys.argv[1])
def dying(function):
    def call(*arguments, **options):
        global left
        left -= 1
        if not left:
            os._exit(9)
        return function(*arguments, **options)
    return call
for name in ("link", "replace", "unlink", "write", "chmod"):
    setattr(os, name, dying(getattr(os, name)))
intake.take_in(Session(Settings()), print)
"""


@pytest.fixture
def file(memory_folder):
    return memory_folder / "cron-inbox.md"


def add(file, content):
    with open(file, "a") as opened:
        opened.write(content)


def taken():
    with session() as own:
        inbox.collect(own, lambda notice: "stays" in notice or pytest.fail(notice))
        return inbox.unread(own).value


def whole(found):
    return "\n".join(f"{message['title']}\n{message['body']}" for message in found)


@pytest.mark.parametrize(("path", "expected"), samples("inbox", ".md"))
def test_every_sample_is_read_once_and_cleared(path, expected, file):
    file.write_bytes(path.read_bytes())
    found = messages()
    assert [(m["source"], m["title"]) for m in found] == [
        (e["source"] or "cron-inbox", e["title"]) for e in expected["entries"]
    ]
    if not re.search(rb" (PST|CT)\b", path.read_bytes()):
        assert [m["at"][:16] for m in found] == [entry["at"] for entry in expected["entries"]]
    for message, marker in zip(found, expected["markers"], strict=True):
        assert marker in whole([message]) and marker.encode() not in file.read_bytes()
    assert taken() == found
    if not found:
        assert file.read_bytes() == path.read_bytes()


@pytest.mark.parametrize(
    ("heading", "at"),
    [
        ("## [2026-03-04 07:30 PST] A -- B", "15:30"),
        ("### 2026/03/04 7:30 PM | A | B", "19:30"),
        ("## [2026-03-04T07:30:00+02:00] A – B", "05:30"),
        ("## [Wed Mar  4 07:30:00 UTC 2026] A -- B", "07:30"),
        ("## March 4, 2026 at 07:30 CT — A — B", "13:30"),
        ("## A -- B (2026-03-04 07:30)", "07:30"),
        ("## **[04.03.2026 07:30] A -- B**", "07:30"),
        ("- [2026-03-04 07:30] A -- B", "07:30"),
    ],
)
def test_headings_drift(heading, at, file):
    file.write_text(f"{HEADER}{heading}\nbody\n")
    assert [(m["at"][:16], m["source"], m["title"], m["body"]) for m in taken()] == [
        (f"2026-03-04T{at}", "A", "B", "body")
    ]


def test_times_are_local_and_an_ambiguous_zone_is_named(file):
    file.write_text("## [2026-07-01 09:00] A -- one\n## [2026-07-01 09:00 CST] A -- two\n")
    done = run("inbox", "list", "--json", env={"TZ": "Asia/Tokyo"})
    assert [m["at"] for m in json.loads(done.stdout)["messages"]] == ["2026-07-01T00:00:00Z"] * 2
    assert "CST" in done.stderr


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_other_encodings_give_the_same_and_keep_their_header(encoding, file):
    file.write_bytes((HEADER + ENTRY).replace("\n", "\r\n").encode(encoding))
    assert [m["body"] for m in taken()] == ["Water rose, café."]
    assert file.read_bytes() == "# Cron Inbox\r\n\r\n".encode(encoding)
    add(file, ENTRY.replace("Level", "Second"))
    assert [m["title"] for m in taken()] == ["Level alert", "Second alert"]


def test_what_is_not_understood_stays_with_the_mode_of_the_file(file):
    kept = (
        f"{HEADER}Some prose.\n\n",
        "## Ideas\nbuy a pump\n\n## Handled\n### [2026-01-01 10:00] Old -- done\n",
    )
    file.write_text(f"{kept[0]}{ENTRY}\n{kept[1]}")
    file.chmod(0o664)
    assert len(taken()) == 1
    assert (file.read_text(), file.stat().st_mode & 0o777) == ("".join(kept), 0o664)


def test_an_entry_that_is_written_across_a_clearing_is_whole(file):
    file.write_text(HEADER + "## [2026-03-02 06:10] Pond -- Report\n")
    taken()
    add(file, "the late line\n" + ENTRY.rstrip() + ENTRY)
    assert [(m["title"], m["body"]) for m in taken()[1:]] == [
        ("Report (continued)", "the late line"),
        *[("Level alert", "Water rose, café.")] * 2,
    ]
    assert file.read_text() == HEADER


def test_a_job_that_keeps_the_file_open_loses_nothing(file, home, monkeypatch):
    monkeypatch.setattr("lanemem.workspace.intake.GRACE_SECONDS", 0)  # As if the job paused for longer.
    with open(file, "ab", buffering=0) as job:
        job.write((HEADER + ENTRY + "half a li").encode())
        assert "half" not in whole(taken())
        taken()
        job.write(b"ne\n" + ENTRY.replace("Level", "Later").encode())
    found = whole(taken())
    assert [found.count(part) for part in ("half a line", "Later alert", "Water rose")] == [1, 1, 2]
    eventually(lambda: taken() and not list((home / "inbox").glob("*.md")))


def test_a_reader_killed_at_any_step_loses_and_doubles_nothing(file):
    file.write_text(HEADER)
    for step in range(1, 100):
        add(file, f"## [2026-03-02 06:10] Job -- step{step}x\nbody\n")
        if run_script(KILLED_AT, step).returncode == 0:
            break
        add(file, f"## [2026-03-02 06:11] Job -- after{step}x\nbody\n")
        taken()
    titles = Counter(message["title"] for message in taken())
    assert step > 8 and (len(titles), set(titles.values())) == (2 * step - 1, {1})
    assert file.read_text() == HEADER and os.listdir(file.parent) == [file.name]


def test_jobs_that_append_line_by_line_race_with_readers(file, spawn):
    file.write_text(HEADER)
    script = """for n in $(seq 60); do echo "## [2026-03-02 06:10] Job -- t$0-${n}x" >> "$1"
        echo "b$0-${n}x" >> "$1"; sleep 0.02; done"""
    jobs = [spawn("sh", "-c", script, number, file) for number in range(4)]
    while any(job.poll() is None for job in jobs):
        reader = spawn(LANEMEM, "inbox", "list", stdout=-3)
        taken()
        reader.wait()
    markers = Counter(re.findall(r"[tb]\d-\d+x(?! \(cont)", whole(taken())))
    assert (len(markers), set(markers.values()), file.read_text()) == (480, {1}, HEADER)


def test_a_secret_in_the_file_is_left_nowhere(file, tmp_path):
    secret = "ghp_" + "a1B2" * 9
    file.write_text(f"{ENTRY}token {secret}\n")
    assert "[REDACTED]" in whole(taken()) and files_holding(tmp_path, secret) == []


LINES = st.sampled_from(
    [
        *ENTRY.splitlines(),
        "",
        "---",
        "```",
        "*footer*",
        "## Handled",
        "# Top",
        "<!--",
        "-->",
        "[2026-01-01 10:00] one",
        "\udcff",
    ]
)


@given(st.lists(LINES | st.text("ab #[]-\t\r0:é", max_size=20), max_size=25))
def test_each_line_is_either_taken_or_kept(lines):
    marked = [f"{line} m{number}x" if number % 3 == 0 else line for number, line in enumerate(lines)]
    reading = inbox_text.read("\n".join(marked))
    found = reading.kept + "".join(f"{e.source} {e.title} {e.body}" for e in reading.entries)
    assert [found.count(f"m{number}x") for number in range(0, len(lines), 3)] == [1] * len(lines[::3])


@given(st.binary(max_size=60))
def test_any_bytes_can_be_read(data):
    source = text.decode_exactly(data)
    assert text.mended(source).encode() is not None
    assert text.encoding_of(data) != "utf-8" or text.encode_as(data, source) == data


@pytest.mark.parametrize("is_tracked", [True, False])
def test_a_lanes_copy_is_taken_in_and_never_committed(is_tracked, repository, tmp_path):
    if is_tracked:
        (repository / "memory").mkdir()
        (repository / "memory/cron-inbox.md").write_text(HEADER + ENTRY)
        git(".", "add", "-A")
        git(".", "commit", "-qm", "Add the inbox")
    (tmp_path / "plan.toml").write_text(lane("api", "test -f made"))
    agent = """mkdir -p memory; echo '## [2026-03-02 07:00] Api -- heron seen' >> memory/cron-inbox.md
        touch made; git add -A; git commit -qm mine"""
    report = ask("mega", "--plan", tmp_path / "plan.toml", "--command", agent)
    assert "made" in merged_files(report) and "heron" not in git(".", "log", "-p", "--all")
    found = [(m["title"], m["lane"]) for m in messages() if not m["title"].startswith("Lane")]
    assert found == [("heron seen", "api")] + [("Level alert", None)] * is_tracked


def test_wait_returns_when_something_arrives(file, spawn):
    assert ask("inbox", "wait", "--timeout", 0, code=1) == {"messages": []}
    waiting = spawn(LANEMEM, "inbox", "wait", "--json", stdout=-1)
    time.sleep(0.8)
    assert waiting.poll() is None
    file.write_text(ENTRY)
    assert json.load(waiting.stdout)["messages"] == messages() != []


def test_the_notification_command_gets_each_message_once_as_data(home, tmp_path):
    configure(home, "[inbox]\nnotify = 'test -f ready && cat >> told'")
    title = "$(touch hacked); `touch hacked`"
    assert "tried again" in run("inbox", "post", title).stderr
    (tmp_path / "ready").touch()
    run("inbox", "post", "second")
    run("heartbeat")
    assert [json.loads(line)["title"] for line in (tmp_path / "told").read_text().splitlines()] == [
        title,
        "second",
    ]
    assert not (tmp_path / "hacked").exists()


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (
            "## [Dec 31, 9999 23:59 PST] A -- odd\n## [2026-03-02 10:00] B -- two\n",
            [("A", "odd"), ("B", "two")],
        ),
        (
            "## [2026-03-02 10:00] A -- one\n```\n## [2026-03-02 11:00] B -- two\n```sh\nls\n```\n",
            [("A", "one"), ("B", "two")],
        ),
        ("## 2026-03-02\n### 10:00 A -- one\n### 11:00 B -- two\n", [("A", "one"), ("B", "two")]),
        (
            "## [2026-03-02 10:00] A -- one\nran:\n# step\n[2026-03-02 10:03] B -- two\n",
            [("A", "one"), ("B", "two")],
        ),
        (
            "## ✅ [2026-03-02] [10:30 +03] A -- one\n## 12/25/2026 10:00 AM - B -- two\n",
            [("A", "one"), ("B", "two")],
        ),
        ("## [2026-03-02 10:00-11:00 XYZT] A -- one\n", [("A", "one")]),
    ],
    ids=range(6),
)
def test_one_odd_entry_costs_no_other(content, expected, file):
    file.write_text(HEADER + content)
    assert [
        (message["source"], message["title"]) for message in taken()
    ] == expected and file.read_text() == HEADER
