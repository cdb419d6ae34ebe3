"""`protect` protects or refuses, however the path is spelt and wherever `mega` is typed."""

import os

import pytest

from lane_support import ONCE, commit, lane, merged, merged_files, said, write
from support import ask, run

GUARDED = "app/tests/[id]/t.txt"
WEAKEN = f'cd "$(git rev-parse --show-toplevel)"; echo weak > "{GUARDED}"; touch work; lanemem lane pass'


@pytest.fixture(autouse=True)
def project(repository):
    os.symlink("app/tests", "specs")
    commit({GUARDED: "strict\n", "other/file": ""})


@pytest.mark.parametrize(
    ("typed_in", "spelling"),
    [
        (".", "./app/tests"),
        (".", "app//tests/"),
        (".", "/app/tests"),
        (".", "app/tests/."),
        (".", " app/tests "),
        (".", "other/../app/tests"),
        (".", "{root}/app/tests"),
        (".", "~/my repo/app"),
        (".", "specs"),
        (".", "**/tests"),
        (".", "./app/*/"),
        (".", "app/tests/[id]"),
        ("app", "tests"),
        ("app", "."),
        ("app", "app/tests"),
        ("other", "../app/tests"),
    ],
)
def test_a_path_is_protected(repository, typed_in, spelling):
    options = ("--protect", spelling.format(root=repository), "--command", WEAKEN)
    report = ask("mega", "a", *options, cwd=typed_in, env={"HOME": str(repository.parent)})
    assert merged(report, GUARDED) == "strict" and "work" in merged_files(report)


@pytest.mark.parametrize(
    "spelling",
    ["App/Tests", "app\\tests", "app,other", "{app,other}", "app other", "!app", "../x", "/etc", "/", "."],
)
def test_a_path_that_would_protect_nothing_is_refused(spelling):
    assert "protect names" in run("mega", "a", "--protect", spelling, "--command", "true", code=2).stderr


def test_a_path_that_does_not_exist_is_named_and_kept_from_being_made():
    done = run("mega", "a", "--protect", "conftest.py", "--command", "touch conftest.py; lanemem lane pass")
    assert "git tracks no such path" in done.stderr and "conftest.py" not in merged_files(ask("report"))


def test_a_plans_paths_count_from_the_root_or_from_beside_it():
    write("app/plan.toml", "protect = 'tests'\n" + lane("a", "true"))
    assert (
        merged(ask("mega", "--plan", "../app/plan.toml", "--command", WEAKEN, cwd="other"), GUARDED)
        == "strict"
    )


@pytest.mark.parametrize(
    "agent",
    [
        "rm -r app; ln -s other app",
        "git mv app/tests app/moved",
        "echo conftest.py > .gitignore; touch app/tests/conftest.py",
        "echo weak > app/tests/local.env",
    ],
)
def test_a_check_sees_a_protected_folder_unchanged(mega, agent):
    commit({"app/.gitignore": "*.env\n", ".worktreeinclude": "*.env\n"})
    write("app/tests/local.env", "strict\n")
    check = (
        "test $(cat app/tests/*/t.txt app/tests/*.* | grep -c strict) = 2 && ! test -e app/tests/conftest.py"
    )
    report = mega("protect = 'app/tests'\n" + lane("a", check), agent, *ONCE)
    assert merged(report, GUARDED) == "strict" and ("env" in agent or "protected paths" in said(report))


def test_what_a_check_writes_under_a_protected_path_is_not_blamed_on_the_agent(mega):
    commit({".gitignore": "*.log\n"})
    plan = "protect = 'app'\n" + lane("a", "touch app/run.log", "true")
    assert "protected" not in said(mega(plan, "touch $LANEMEM_FEATURE"))
