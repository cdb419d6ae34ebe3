"""The manual is true: its examples run, its links lead somewhere, and it leaves no command out."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from make_reference import commands, reference
from support import LANEMEM, ROOT

REFERENCE = ROOT / "docs/reference.md"
PAGES = [ROOT / "README.md", *sorted(set(ROOT.glob("docs/*.md")) - {REFERENCE})]
# A line with one of these needs a real client, a server or minutes. Its options are checked, but it is
# not run.
_NOT_RUN = re.compile(r"--client|^make |^pip|^export |^lanemem (?:serve|worker|runner|stress)\b")
# Refs, hashes, runs' ids and sizes, which are not the same twice.
_VARIES = re.compile(r"(?<=#)\w+|\b\d{8}-\d{6}-\w+|\b[0-9a-f]{9,}\b|\d+ bytes")


def blocks(page, language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", page.read_text("utf-8"))


def readers_environment(repository):
    return os.environ | {
        "PATH": f"{Path(LANEMEM).parent}:{os.environ['PATH']}",
        "HOME": str(repository.parent),
    }


def test_the_reference_is_current():
    assert REFERENCE.read_text("utf-8") == reference(), "run `make reference`"


def test_every_command_is_explained_on_some_page_and_every_option_has_help():
    manual = "\n".join(page.read_text("utf-8") for page in PAGES)
    for words, command in commands():
        assert re.search(rf"(?:`|lanemem ){' '.join(words)}\b", manual), words
        assert command.help and all(option.help or option.hidden for option in command.params), words


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run(page, repository):
    env = readers_environment(repository)
    for block in blocks(page, "sh"):
        script = "\n".join(line for line in block.splitlines() if not _NOT_RUN.search(line))
        subprocess.run(["sh", "-ec", script], env=env, check=True)
    for block in blocks(page, "python"):
        subprocess.run([sys.executable, "-c", block], check=True)


def test_the_tutorial_shows_what_its_commands_print(repository):
    session = "".join(blocks(ROOT / "docs/tutorial.md", "console"))
    steps = re.findall(r"(?m)^\$ (.*\n(?:> .*\n)*)((?:(?!\$ ).*\n)*)", session)
    script = "".join(re.sub(r"(?m)^> ", "", command) + "echo @@@\n" for command, _ in steps)
    (repository.parent / "git-config").write_text("[user]\nname = You\nemail = you@example.org\n")
    env = readers_environment(repository) | {"GIT_CONFIG_GLOBAL": str(repository.parent / "git-config")}
    printed = subprocess.check_output(
        ["sh", "-c", script], cwd=repository.parent, env=env, stderr=subprocess.STDOUT, text=True
    )
    # The tutorial leaves out a run's log.
    printed = re.sub(r"(?m)(?:^\d{4}-\d\d-\d\dT.*\n)+", "...\n", printed)
    # On a slow machine, a minute may have passed.
    printed = re.sub(r"\d+ min ago", "just now", printed)
    for (command, shown), output in zip(steps, printed.split("@@@\n")[:-1], strict=True):
        assert _VARIES.sub("X", output) == _VARIES.sub("X", shown), command


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_options_and_links_exist(page):
    known, text = dict(commands()), page.read_text("utf-8")
    for line in re.findall(r"(?m)^lanemem (.*)", "".join(blocks(page, "sh"))):
        words = shlex.split(line, comments=True)
        command = known.get(tuple(words[:2])) or known[words[0],]
        assert {word for word in words if word.startswith("--")} <= {
            o for p in command.params for o in p.opts
        }
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        path = page.parent / target if target else page
        headings = re.findall(r"(?m)^#+ (.*)", path.read_text("utf-8")) if anchor else []
        assert path.exists() and (not anchor or anchor in [h.lower().replace(" ", "-") for h in headings])
