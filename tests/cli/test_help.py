import re

import typer.main
from typer.testing import CliRunner

from lanemem.cli.app import build
from support import run

PYTHON_TYPE = re.compile(r"<[a-z][^<>=]*>|\b(?:bool|str|int|float|list\[|BOOLEAN)\b")


def every_page(command, words=()):
    yield words
    for name, inner in getattr(command, "commands", {}).items():
        yield from every_page(inner, (*words, name))


def test_no_page_shows_a_python_type():
    pages = list(every_page(typer.main.get_command(build())))
    assert {(), ("inbox",), ("inbox", "post")} <= set(pages)
    for words in pages:
        page = CliRunner().invoke(build(*words[:1]), [*words, "--help"]).output
        assert "Usage:" in page and not PYTHON_TYPE.search(page), page


def test_an_option_says_what_it_takes_and_a_switch_says_nothing():
    page = run("mega", "--help", env={"COLUMNS": "200"}).stdout
    for row in ("--plan +PATH", "--protect +TEXT", "--max-parallel +INTEGER", r"--json +Print JSON\."):
        assert re.search(row, page), page
