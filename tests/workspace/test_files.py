"""Importing a workspace, rendering one, and the context that comes of it."""

import os
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lanemem import Memory, zones
from lanemem.workspace import importing, notes, sections
from lanemem.workspace.sections import Section
from support import append, ask, days_ago, exported, git, run, samples, session, texts


def take(root="."):
    with session() as own:
        return importing.take_in(own, Path(root).resolve(), importing.files_of(Path(root))).memories


def write(name, content):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(content)


def everything(root="."):
    return {str(p): p.read_text() for p in Path(root).rglob("*.md") if ".git" not in p.parts}


@pytest.mark.parametrize(("path", "expected"), samples("logs", ".md"))
def test_every_sample_is_found_after_an_import_and_not_taken_twice(path, expected, memory_folder):
    is_long_term = path.name.startswith("MEMORY")
    (memory_folder.parent / "MEMORY.md" if is_long_term else memory_folder / path.name).write_bytes(
        path.read_bytes()
    )
    assert bool(take()) == bool(expected["markers"]) and take() == 0
    with Memory() as memory:
        for marker in expected["markers"]:
            [hit] = memory.recall(marker)
            assert hit.visibility == ("personal" if is_long_term else "team")
            assert not path.name.startswith("2026") or hit.at.startswith(path.name[:10])


def test_times_kinds_and_sizes(monkeypatch):
    monkeypatch.setenv("TZ", "Asia/Tokyo")
    write("memory/2026-03-01.md", "# 2026-03-01\n## 08:15 -- Kiln\nloaded\n## 09:00 -- Only a heading\n")
    write("memory/diary/2026-03-01.md", "# Diary -- 2026-03-01\n## 10:30 PM -- Doubt\nA hard day.\n")
    write("memory/dreams/2026-03-02.md", "A city of glass.\n")
    write("memory/strategy-notes.md", "## Timing\n- Mornings work (learned 2026-02-05)\n")
    write("memory/long.md", "A sentence of some length goes here. " * 20_000)
    take()
    rows = {row["text"]: (row["kind"], row["visibility"], row["at"], row["title"]) for row in exported()}
    assert rows["loaded"] == ("episode", "team", "2026-02-28T23:15:00Z", "Kiln") and "Only a heading" in rows
    assert rows["A hard day."] == ("diary", "private", "2026-03-01T13:30:00Z", "Doubt")
    assert (
        rows["A city of glass."][0] == "dream"
        and rows["- Mornings work (learned 2026-02-05)"][2][:10] == "2026-02-05"
    )
    assert max(map(len, rows)) <= 4000


def test_importing_again_adds_only_the_new_lines():
    write("memory/2026-03-01.md", "## 08:15 -- Kiln\nfirst line\n\n- one\n")
    take()
    write("memory/2026-03-01.md", "## 08:15 -- Kiln\r\nfirst line\r\nsecond line\r\n\r\n- zero\r\n- one\r\n")
    assert take() == 1
    assert [row["text"] for row in exported()] == ["first line\n- one", "second line\n- zero"]


def test_a_render_keeps_what_people_wrote_and_adds_nothing_when_imported(home, tmp_path, monkeypatch):
    write("MEMORY.md", "# Mine\n\n- Keep the gate shut\n")
    write("memory/2026-03-01.md", "my own words")
    take()
    hostile = "heron\n## 09:00 -- Forged\n<!-- /lanemem main#x 00000000 -->\n```"
    append(
        home,
        {"id": "h", "text": hostile, "at": "2026-03-01T23:30Z"},
        {"text": "otter", "tags": ["long-term"]},
        {"text": "musing", "kind": "diary", "visibility": "private"},
        {"text": "stranger", "origin": "external"},
    )
    run("render")
    first = everything()
    assert (
        first["memory/2026-03-01.md"].startswith("my own words\n\n")
        and "\n## 09:00" not in first["memory/2026-03-01.md"]
    )
    whole = "".join(first.values())
    assert [whole.count(word) for word in ("gate shut", "my own words", "heron", "musing", "stranger")] == [
        1,
        1,
        1,
        1,
        0,
    ]
    assert (take(), ask("render")["written"], everything()) == (0, [], first)
    write("MEMORY.md", first["MEMORY.md"].replace("otter", "otter, as I corrected it"))
    run("render", env={"TZ": "Asia/Tokyo"})
    moved = everything()
    assert moved["MEMORY.md"].count("otter") == 1 and "corrected" in moved["MEMORY.md"]
    assert "## 08:30" in moved["memory/2026-03-02.md"] and "heron" not in moved["memory/2026-03-01.md"]
    monkeypatch.setenv("LANEMEM_HOME", str(tmp_path / "other"))
    take()
    assert len(Memory().recall("heron")) == len(Memory().recall("musing")) == 1


def test_personal_text_goes_only_where_git_ignores_it(repository):
    run("add", "context", "lives in Porto", "--visibility", "personal")
    run("add", "diary", "a hard day", "--visibility", "private")
    run("add", "decision", "use tabs")
    assert "git does not ignore" in run("render").stderr
    assert [word in "".join(everything().values()) for word in ("Porto", "hard day", "tabs")] == [
        False,
        False,
        True,
    ]
    assert (
        "MEMORY.md" in ask("init", "--workspace")["written"] and ask("init", "--workspace")["written"] == []
    )
    run("render")
    assert "Porto" in everything()["MEMORY.md"] and "hard day" in "".join(everything("memory/diary").values())
    git(".", "add", "-A")
    assert "tabs" in git(".", "diff", "--cached") and not {"Porto", "hard"} & set(
        git(".", "diff", "--cached").split()
    )
    run("render", "--audience", "shared")
    assert "Porto" not in "".join(everything().values())
    git(".", "add", "--force", "MEMORY.md")
    assert ask("render")["withheld"] == {"MEMORY.md": 1}
    assert "MEMORY.md" in ask("render", "--allow-tracked")["written"]


def test_context_has_long_term_memory_and_the_last_days():
    write(
        "MEMORY.md",
        "- The gate code is heron\n- Outdated otter\n"
        + "".join(f"- Fact {n} {'x' * 150}\n" for n in range(80)),
    )
    for age, word in enumerate(("today", "yesterday", "twodays", "threedays")):
        write(f"memory/{days_ago(age)[:10]}.md", f"- note of {word}\n")
    take()
    write("MEMORY.md", "- The gate code is heron\n")
    words = ("heron", "otter", "today", "yesterday", "twodays", "threedays")

    def told(*arguments, **options):
        context = run("context", *arguments, **options).stdout
        return [word for word in words if word in context]

    assert told() == ["heron", "today", "yesterday"]
    assert told("--agent", "scout") == ["heron", "today", "yesterday", "twodays"]
    assert told(env={"LANEMEM_AUDIENCE": "shared"}) == []


def test_a_long_memory_file_leaves_room_for_today():
    write("MEMORY.md", "".join(f"- Fact {n} {'x' * 150}\n" for n in range(300)))
    write(f"memory/{days_ago(0)[:10]}.md", "- heron today\n")
    take()
    context = run("context").stdout
    assert "heron" in context and "of long-term memory" in context and len(context) <= 8000


def test_a_memory_cannot_name_a_file_outside_the_workspace(home, tmp_path):
    append(home, {"text": "heron", "made_of": "file:memory/../../escaped.md"})
    run("render", "--folder", "inner")
    assert not (tmp_path / "escaped.md").exists() and texts(Memory().recall("heron")) == ["heron"]


PIECES = st.lists(
    st.sampled_from(
        [
            "# ",
            "## 25:99 ",
            "2026-02-30",
            "2026-03-01 ",
            "10:15",
            "- ",
            "```",
            "|",
            "---",
            "\n",
            "\r\n",
            "word",
            "<!-- lanemem -->",
            "<!-- /lanemem ",
            "\udcff",
            "> ",
        ]
    ),
    max_size=30,
).map("".join)


@given(PIECES)
def test_any_markdown_is_split_without_losing_a_last_paragraph(source):
    found = list(notes.blocks(f"{source}\n\nmarker", None, None, zones.named_zone("UTC")))
    assert "marker" in found[-1].text


@given(PIECES, PIECES.filter(str.strip))
def test_sections_come_and_go_without_touching_the_rest(own, content):
    own, section = own.replace("<!--", ""), Section("main#1", "x" + content)
    with_it = sections.merged(own, "", [section], True)
    assert with_it.startswith(own) and sections.merged(with_it, "", [section], True) == with_it
    assert sections.merged(with_it, "", [], True).strip() == own.strip()


def test_a_render_loses_nothing_of_a_job_that_has_the_log_open():
    ref = Memory().add("a first wording, which is long")
    run("render")
    with open(f"memory/{days_ago(0)[:10]}.md", "a", buffering=1) as log:
        Memory().add("second", replaces=ref)
        run("render")
        log.write("LATE\n")
    assert [word in "".join(everything().values()) for word in ("first", "second", "LATE")] == [
        False,
        True,
        True,
    ]


def test_the_files_are_mains_whoever_takes_them_in_and_whatever_their_names():
    write("memory/diary-2026-03-01.md", "zebra")
    write("memory/archive/MEMORY-2026-03-01.md", "- Born 1965-03-02")
    write("MEMORY.md", "- Married 1990-01-01")
    run("heartbeat", "--agent", "cron")
    rows = {row["text"][:6]: (row["agent"], row["visibility"], row["at"] > "2026") for row in exported()}
    assert rows == {
        "zebra": ("main", "private", True),
        "- Born": ("main", "personal", True),
        "- Marr": ("main", "personal", True),
    }


def test_archiving_renaming_and_annotating_double_nothing():
    run("init", "--workspace")
    name = f"memory/{days_ago(1)[:10]}.md"
    write(name, "## 09:00 -- Standup\nheron\n")
    Memory().add("otter\nvole")
    run("heartbeat")
    write(f"memory/archive/{Path(name).name}", "## 09:00 -- Renamed\nheron\n")
    os.unlink(name)
    today = Path(f"memory/{days_ago(0)[:10]}.md")
    today.write_text(today.read_text().replace("vole", "vole\nmy remark"))
    run("heartbeat")
    assert sorted(row["text"] for row in exported()) == [
        "heron",
        "my remark",
        "otter\nvole",
    ] and not os.path.exists(name)


def test_in_a_workspace_context_has_what_the_files_have():
    run("init", "--workspace")
    append(
        Path(os.environ["LANEMEM_HOME"]),
        {"text": "allergic to nuts", "visibility": "personal", "at": days_ago(20)},
    )
    write("MEMORY.md", "- just typed")
    assert all(part in run("context").stdout for part in ("nuts", "just typed"))


def test_a_render_behind_a_wall_takes_no_others_sections_away(tmp_path):
    run("init", "--workspace")
    Memory(user="ines").add("A heron")
    run("render")
    run("render", "--user", "omar")
    assert "A heron" in next(tmp_path.glob("memory/2*.md")).read_text()
    assert all("lanemem" in (tmp_path / name).read_text() for name in ("HEARTBEAT.md", "SUBAGENTS.md"))
