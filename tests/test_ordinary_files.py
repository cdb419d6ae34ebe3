"""Each file that people write reads the same however it was saved, and no damage to it makes a crash."""

import json
import shutil
import tempfile
from datetime import UTC
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lanemem import LanememError, Memory, files, limits, times
from lanemem.config import KEYS, Settings
from lanemem.data.history import messages as history_messages
from lanemem.inbox import messages
from lanemem.learning import continuity
from lanemem.runs import budget, model
from lanemem.runs.plans.checklist import Checklist
from lanemem.runs.plans.goals import read_goals
from lanemem.runs.plans.plan_file import read_plan
from support import ROOT, run, session


def config(path):
    settings = Settings(path.parent)
    return {key: settings[key] for key in KEYS}


def plan(path):
    shutil.copy(ROOT / "configs/web.features.json", path.parent)
    read = read_plan(path)
    keys = (read.check, read.setup, read.teardown, read.folder, read.protect, read.no_memory)
    return keys, [(lane.name, lane.goal, read.checklists[lane.name].summary()) for lane in read.lanes]


def queue(path):
    with Memory(path.parent) as memory:
        return sorted((hit.text, hit.tags) for hit in memory.timeline())


def inbox_file(path):
    home = path.parent.parent / ".lanemem"
    home.mkdir()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LANEMEM_HOME", str(home))
        patch.chdir(home.parent)
        with session() as own:
            messages.collect(own, print)
            return [(m["at"], m["source"], m["title"], m["body"]) for m in messages.unread(own).value]


def wrap(path):
    return continuity.read(files.read_text(path, limits.LINE), path.name)


EDITS = {"token": "t", "state": "Café", "lessons": [{"name": "a", "text": "Zoë", "evidence": ["main#x"]}]}
# With its optional keys switched on.
PLAN = (ROOT / "configs/plan.toml").read_text().replace("#: ", "") + '[[lane]]\nname = "x"\ngoal = "Café"\n'
TASKS = [
    {"id": 1, "title": "Old", "status": "cancelled", "subtasks": [{"id": 1, "title": "Part"}]},
    {"id": 2, "title": "Café", "status": "pending", "dependencies": ["1.1"]},
]
PHASES = [
    {"name": "Now", "features": [{"title": "Café", "passes": False}, {"title": "Not", "skip": True}]},
    {"name": "Next", "status": "deferred", "features": [{"title": "Zoë", "passes": False}]},
]
FILES = {
    "config.toml": (config, 'user = "Zoë"\n[recall]\nstale_days = 7\n[cron.a]\nschedule = "@daily"\n'),
    "plan.toml": (plan, PLAN),
    "goals.txt": (read_goals, "- Add the café\n- [x] Done\n- Pay Zoë\n"),
    "goals.md": (
        read_goals,
        "# Plans\n- [ ] Add the Café\n  - [ ] A menu\n- [x] Done\n<!-- - [ ] No -->\n```\n- [ ] Code\n```\n"
        "## Deferred to v2\n- [ ] Dark mode\n",
    ),
    "tasks.features.json": (
        lambda path: Checklist.read(path).summary(),
        json.dumps({"master": {"tasks": TASKS}}, indent=1, ensure_ascii=False),
    ),
    "phases.features.json": (
        lambda path: Checklist.read(path).summary(),
        json.dumps({"phases": PHASES}, indent=1, ensure_ascii=False),
    ),
    "features.json": (
        lambda path: Checklist.read(path).summary(),
        '{"features": [\n{"id": "a", "description": "Café", "passes": true},\n{"title": "Zoë"}\n]}\n',
    ),
    "queue.jsonl": (queue, '{"text": "Café", "tags": ["a"]}\n{"text": "Zoë"}\n'),
    "memory/cron-inbox.md": (inbox_file, "# Inbox\n\n## [2026-03-02 06:10] Café -- Alert\nAsk Zoë.\n"),
    "edits.json": (wrap, json.dumps(EDITS, indent=1, ensure_ascii=False)),
    "continuity.md": (
        wrap,
        '## State\nCafé\n## Patterns\n- a | 1x (2026-09-21) [evidence: main#x "Zoë"] — Z\n',
    ),
}
SAVINGS = {
    "BOM": lambda text: text.encode("utf-8-sig"),
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "PowerShell": lambda text: f"\ufeff{text}".replace("\n", "\r\n").encode("utf-16-le"),
    "blank lines": lambda text: ("\n\n" + text.replace("\n", "\n\n") + " \n").encode(),
}


def read(name, data):
    with tempfile.TemporaryDirectory(dir=Path.cwd()) as folder:
        path = Path(folder, name)
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(data)
        return FILES[name][0](path)


@pytest.mark.parametrize("saving", SAVINGS)
@pytest.mark.parametrize("name", FILES)
def test_a_file_reads_the_same_however_it_was_saved(name, saving):
    clean = read(name, FILES[name][1].encode())
    assert read(name, SAVINGS[saving](FILES[name][1])) == clean and (
        "Zoë" in str(clean) or "Café" in str(clean)
    )


TOKENS = [
    b'"',
    b"[",
    b"]",
    b"{",
    b"}",
    b"=",
    b"\n",
    b"1",
    b"true",
    b"null",
    b"[]",
    b"{}",
    b"\\ud800",
    b"\xe9",
]
CHANGES = st.tuples(st.floats(0, 1), st.integers(0, 12), st.sampled_from(TOKENS) | st.binary(max_size=3))


@pytest.mark.parametrize("name", FILES)
@given(changes=st.lists(CHANGES, min_size=1, max_size=3))
def test_a_damaged_file_is_read_or_refused_with_its_name(name, changes):
    data = FILES[name][1].encode()
    for place, length, put in changes:
        start = int(place * len(data))
        data = data[:start] + put + data[start + length :]
    try:
        assert read(name, data) is not None
    except LanememError as error:
        assert name in str(error) or FILES[name][0] is wrap or "features.json" in str(error)


COMMIT_PARTS = st.sampled_from(["\n", "\r\n", "* ", "Signed-off-by: ", 'Revert "', "This reverts commit "])


@given(st.lists(COMMIT_PARTS | st.text(max_size=8), max_size=12).map("".join))
def test_a_commits_paragraphs_hold_only_words_of_its_message(message):
    for paragraph in history_messages.paragraphs(message):
        assert paragraph.strip() and all(word in message for word in paragraph.split())


@given(st.text("0123456789.:$ hmsdwkMapuntilo", max_size=12))
def test_any_typed_time_or_budget_is_read_or_refused(typed):
    readers = (
        lambda: times.duration("it", typed),
        lambda: budget.read_limits(model.Limits(), [typed], None, UTC),
        lambda: budget.read_limits(model.Limits(), [], typed, UTC),
        lambda: Memory().timeline(since=typed, until=typed),
    )
    for reader in readers:
        try:
            assert reader() is not None
        except LanememError as error:
            assert error.exit_code == 2


@pytest.mark.parametrize(
    "command",
    [
        ("mega", "--command", "true", "--plan"),
        ("mega", "--command", "true", "--goals-file"),
        ("lane", "show"),
        ("wrap", "save"),
    ],
    ids=" ".join,
)
def test_an_endless_file_is_refused(command):
    assert "limit" in run(*command, "/dev/zero", code=1).stderr


def test_a_document_with_old_line_breaks_is_read_and_a_nul_in_a_checklist_is_named(tmp_path):
    document = FILES["continuity.md"][1].encode()
    assert read("continuity.md", document.replace(b"\n", b"\r")) == read("continuity.md", document)
    (tmp_path / "f.json").write_text('[{"description": "Caf\\u0000"}]')
    (tmp_path / "plan.toml").write_text('[[lane]]\nname = "a"\nchecklist = "f.json"')
    assert "NUL" in run("mega", "--plan", "plan.toml", "--command", "true", code=1).stderr
