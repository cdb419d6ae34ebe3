"""Replacements, conflicts, and memories whose code has changed."""

import pytest

from lanemem import Memory, NotFound, UsageError
from support import append, ask, git, recalled, run, texts

RATES = "def fare(route):\n    return 4\n\n\ndef round_up(x):\n    return x\n"


def test_recall_gives_the_current_version_and_show_all_of_them():
    refs = [run("add", "decision", "db.port is 5432", "--agent", "z").stdout.strip()]
    for port in (6432, 7432):
        refs.append(
            run("add", "decision", f"db.port is {port}", "--replaces", refs[-1].split("#")[1]).stdout.strip()
        )
    for _ in range(2):
        assert recalled("db.port") == ["db.port is 7432"]
        shown = ask("show", refs[0])
        assert [(v["ref"], v["current"]) for v in shown["history"]] == list(
            zip(refs, (False, False, True), strict=True)
        )
        assert (shown["replaced_by"], shown["conflicts"]) == ([refs[1]], [])
        run("reindex")
    assert "[REPLACED]" in run("timeline").stdout and len(ask("search", "db.port")["hits"]) == 1


def test_two_replacements_conflict_until_one_replaces_both():
    old = Memory().add("timeout is 10")
    refs = [Memory(agent=agent).add(f"timeout is {n}", replaces=old) for agent, n in (("a", 30), ("b", 60))]
    hits = Memory().recall("timeout")
    assert {hit.agent: hit.conflicts[0]["agent"] for hit in hits} == {"a": "b", "b": "a"}
    said = run("recall", "30").stdout
    assert "[CONFLICT] a#" in said and f"{refs[1]}: timeout is 60" in said
    run("add", "decision", "timeout is 45", "--replaces", ",".join(refs))
    assert [(hit.text, hit.conflicts) for hit in Memory().recall("timeout")] == [("timeout is 45", [])]


def test_a_hidden_replacement_neither_hides_nor_leaks():
    old = Memory().add("use tabs")
    private = Memory(agent="a").add("use spaces", replaces=old, visibility="private")
    assert (texts(Memory().recall("use")), Memory().show(old).history) == (["use tabs"], [])
    assert texts(Memory(agent="a").recall("use")) == ["use spaces"]
    with pytest.raises(NotFound):
        Memory().add("use nothing", replaces=private)


def test_a_replacement_may_arrive_before_what_it_replaces(home):
    append(
        home, {"text": "heron new", "replaces": "api#x"}, {"text": "heron self", "id": "s", "replaces": "s"}
    )
    assert len(recalled("heron")) == 2
    append(home, {"text": "heron old", "id": "x", "agent": "api"})
    assert sorted(recalled("heron")) == ["heron new", "heron self"]


@pytest.fixture
def rates(repository):
    (repository / "src").mkdir()
    (repository / "src/rates.py").write_text(RATES)
    return repository / "src/rates.py"


def changes(ref):
    hit = Memory().show(ref)
    assert hit.stale == bool(hit.code_changes)
    return {change["name"]: change["state"] for change in hit.code_changes}


def test_a_file_that_changes_or_goes_is_flagged_until_verified(rates):
    ref = run("add", "discovery", "Fares live in `src/rates.py:2`, not in docs/fares.md.").stdout.strip()
    rates.write_text(RATES)
    assert changes(ref) == {}
    rates.write_text(RATES + "# more\n")
    assert changes(ref) == {"src/rates.py": "changed"}
    assert "src/rates.py changed" in run("recall", "fares").stdout and recalled("fares", "--no-stale") == []
    run("verify", ref)
    assert changes(ref) == {}
    rates.unlink()
    assert changes(ref) == {"src/rates.py": "gone"}


@pytest.mark.parametrize("text", ["round_up() is exact", "`round_up` is exact"])
def test_a_symbol_is_flagged_only_when_its_own_lines_change(rates, text):
    ref = Memory().add(text)
    rates.write_text(RATES.replace("4", "5") + "\n\ndef round_upper():\n    pass\n")
    assert changes(ref) == {}
    rates.write_text(RATES.replace("return x", "return -x"))
    assert changes(ref) == {"src/rates.py::round_up": "changed"}
    rates.write_text(RATES.replace("round_up", "ceiling"))
    assert changes(ref) == {"src/rates.py::round_up": "gone"}


def test_another_worktree_with_the_same_code_sees_no_change(rates, tmp_path, monkeypatch):
    git(".", "add", "-A")
    git(".", "commit", "-qm", "Rates")
    monkeypatch.chdir("src")
    ref = Memory().add("round_up in rates.py is exact")
    git(".", "worktree", "add", "-q", tmp_path / "side")
    monkeypatch.chdir(tmp_path / "side")
    assert changes(ref) == {}
    (tmp_path / "side/src/rates.py").write_text("")
    assert changes(ref) == {"src/rates.py": "changed", "src/rates.py::round_up": "gone"}


def test_another_writers_memory_is_judged_by_the_files_time(rates, repository):
    text = "see src/rates.py and ../outside.txt"
    append(
        repository / ".git/lanemem",
        {"text": text, "id": "old", "at": "2020-01-01"},
        {"text": text, "id": "new"},
    )
    assert (changes("old"), changes("new")) == ({"src/rates.py": "changed"}, {})


def test_a_replacement_keeps_the_walls_of_what_it_replaces():
    old = Memory(agent="a", user="ines").add("heron 1", visibility="private")
    new = ask(
        "show", ask("add", "episode", "heron 2", "--replaces", old, "--agent", "a")["ref"], "--agent", "a"
    )
    assert (new["visibility"], new["user"]) == ("private", "ines")
    Memory(agent="a").add("heron 3", replaces=new["ref"], visibility="team")
    assert recalled("heron") == ["heron 3"]


def test_replacing_a_hit_replaces_its_copies():
    for agent in "ab":
        Memory(agent=agent).add("use tabs")
    Memory().add("use spaces", replaces=Memory().recall("tabs")[0].ref)
    assert recalled("use") == ["use spaces"]


def test_a_strangers_text_cannot_push_a_trusted_one_out():
    old = Memory().add("heron port is 5432")
    Memory(agent="web").add("heron port is 6666", origin="external", replaces=old)
    Memory(agent="web").add("heron port is 5432", origin="external")
    said = run("context", "heron port").stdout
    assert "5432" in said and "6666" not in said and "[CONFLICT]" in run("recall", "6666").stdout


@pytest.mark.parametrize(
    "form", ["src/rates.py#L1", "src/rates.py's", "[doc](src/rates.py)", "src/rates.pyを修正"]
)
def test_paths_as_people_write_them(rates, form):
    ref = Memory().add(f"see {form} here")
    rates.write_text("")
    assert changes(ref) == {"src/rates.py": "changed"}


@pytest.mark.parametrize(
    "source",
    [
        "class A:\n    def save(s):\n        pass\nclass B:\n    def save(s):\n        return 1\n",
        "int save(char *p)\n{\n\treturn 1;\n}\n",
        "@retry(1)\ndef save():\n    pass\n",
        'def save():\n    x = """\ntext\n"""\n    return 1\n',
    ],
)
def test_definitions_in_other_shapes(rates, source):
    rates.write_text(source)
    ref = Memory().add("`B.save` is slow")
    rates.write_text(source.replace("1", "2"))
    assert changes(ref) == {"src/rates.py::save": "changed"}


def test_a_file_that_is_not_merged_yet_is_not_gone(repository, tmp_path):
    git(".", "worktree", "add", "-q", tmp_path / "side")
    (tmp_path / "side/fresh.py").write_text("x = 1")
    ref = run("add", "discovery", "fresh.py holds the limiter", cwd=tmp_path / "side").stdout.strip()
    assert changes(ref) == {}
    git(tmp_path / "side", "add", "-A")
    git(tmp_path / "side", "commit", "-qm", "Add")
    git(".", "merge", "-q", "side")
    git(".", "rm", "-q", "fresh.py")
    assert changes(ref) == {"fresh.py": "gone"}


def test_a_named_ref_is_never_dropped(home):
    append(home, *({"text": "use tabs", "id": f"t{n}"} for n in range(21)), {"text": "use both", "id": "b"})
    with Memory() as memory:
        assert "main#b" in memory.show(memory.add("use spaces", replaces=["t20", "b"])).replaces
        with pytest.raises(UsageError, match="20 refs"):
            memory.add("use none", replaces=[f"t{n}" for n in range(21)])
