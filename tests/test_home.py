"""Finding the home, and reading the settings."""

import os
import shutil

import pytest

from lanemem import LanememError, Memory
from lanemem.config import KEYS, Settings, parse_toml
from support import ROOT, append, ask, git, make_repository, recalled, run


def test_worktrees_share_a_home_and_namesakes_do_not(repository, tmp_path):
    git(repository, "worktree", "add", "-q", tmp_path / "side")
    (tmp_path / "side/deep").mkdir()
    run("add", "episode", "heron", cwd=tmp_path / "side/deep")
    git(repository, "worktree", "remove", "--force", tmp_path / "side")
    git(repository, "clean", "-xfdq")
    assert recalled("heron") == ["heron"]
    assert run("home").stdout.strip() == str(repository / ".git/lanemem")
    assert recalled("heron", cwd=make_repository(tmp_path / "other" / repository.name)) == []


def test_outside_a_repository_the_nearest_home_serves(tmp_path, monkeypatch):
    monkeypatch.delenv("LANEMEM_HOME", raising=False)
    (tmp_path / "a/b").mkdir(parents=True)
    assert (
        ask("home", cwd=tmp_path / "a")
        == ask("home", cwd=tmp_path / "a/b")
        == {"home": f"{tmp_path}/a/.lanemem"}
    )


def test_a_home_may_have_any_name(tmp_path):
    with Memory(tmp_path / "50% of #1?") as memory:
        assert memory.show(memory.add("heron")).text == "heron"


def test_the_home_is_for_its_owner_only(home):
    home.mkdir(mode=0o755)
    append(home, b"bad\n")
    run("add", "episode", "heron", "--wait")
    recalled("heron")
    theirs = list((home / "queue/segments").iterdir())
    assert [
        path for path in (home, *home.rglob("*")) if path.stat().st_mode & 0o077 and path not in theirs
    ] == []


def test_a_folder_with_other_uses_keeps_its_mode(home):
    home.mkdir()
    home.chmod(0o755)
    (home / "website").mkdir()
    run("add", "episode", "heron")
    assert (home.stat().st_mode & 0o777, (home / "queue.jsonl").stat().st_mode & 0o777) == (0o755, 0o600)


def test_a_file_is_no_home(home):
    home.write_text("")
    assert "not a folder" in run("add", "episode", "x", code=1).stderr


def test_flags_win_over_the_environment_which_wins_over_the_file(home):
    home.mkdir()
    (home / "config.toml").write_text('agent = "file"')
    env = {"LANEMEM_AGENT": "env"}
    refs = [
        run("add", "episode", "x", *flag, env=e).stdout
        for flag, e in [([], {}), ([], env), (["--agent=flag"], env)]
    ]
    assert [ref.split("#")[0] for ref in refs] == ["file", "env", "flag"]
    (home / "config.toml").write_text('agent = "edit"')
    assert Settings().identity.agent == "edit"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le"])
def test_the_config_may_add_kinds(home, encoding):
    home.mkdir()
    (home / "config.toml").write_bytes('\r\n[memory]\r\nkinds = ["idée"]\r\n'.encode(encoding))
    with Memory() as memory:
        assert memory.show(memory.add("x", kind="idée")).kind == "idée"


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (b"[recall]\nstale_day = 3", "Did you mean 'recall.stale_days'"),
        (b'[recall]\nstale_days = "3"', "must be a number"),
        (b"[lanes]\nmax_parallel = 0", "1 or more"),
        (b"\nagent = main", "line 2"),
        (b'\nagent = "caf\xe9"', r"not UTF-8 \(line 2\)"),
    ],
)
def test_a_bad_config_names_its_fault(home, source, message):
    home.mkdir()
    (home / "config.toml").write_bytes(source)
    with pytest.raises(LanememError, match=message):
        Memory()


def test_the_example_config_shows_every_setting_and_its_default(home):
    example = (ROOT / "configs/config.toml").read_text()
    home.mkdir()
    shutil.copy(ROOT / "configs/config.toml", home)
    assert {key: Settings()[key] for key in KEYS} == {key: default for key, (_, default) in KEYS.items()}
    enabled = parse_toml(example.replace("#: ", ""), os.devnull)
    for key in KEYS:
        table, _, name = key.rpartition(".")
        assert name in (enabled[table] if table else enabled)
