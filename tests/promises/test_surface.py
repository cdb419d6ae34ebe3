"""A program that was written against a release keeps working."""

import os
import re
from pathlib import Path

import pytest

import surface
from make_reference import commands
from tour import Tour

RECORD = Path(__file__).with_name("surface.txt")
# They print logs or speak a protocol.
_WITHOUT_REPORT = {"logs", "worker", "runner", "hook", "mcp"}
_NEEDS = re.compile(r"(?P<what>.*) needs \[(?P<needed>.*)\](?P<rest>.*)")


def needs_less(line, present):
    """An argument that was needed may become optional, since every call that worked still does."""
    promised = _NEEDS.fullmatch(line)
    if not promised:
        return False
    for now in filter(None, map(_NEEDS.fullmatch, present)):
        if (now["what"], now["rest"]) == (promised["what"], promised["rest"]):
            return set(now["needed"].split()) <= set(promised["needed"].split())
    return False


def test_a_call_may_come_to_need_less_but_never_more():
    assert needs_less("command recall needs [query]", {"command recall needs []"})
    assert not needs_less("command recall needs []", {"command recall needs [query]"})
    assert not needs_less("command recall needs [query]", {"command search needs []"})
    assert not needs_less("library A.b needs [c]", {"library A.b needs [] and is awaited"})


def compare(kinds, lines):
    """`make promises` adds what is new to the record. Nothing ever takes a line out of it."""
    recorded, present = set(RECORD.read_text().splitlines()), set(lines)
    if os.environ.get("RECORD_PROMISES"):
        recorded |= present
        RECORD.write_text("".join(f"{line}\n" for line in sorted(recorded)))
    gone = [line for line in recorded - present if line.startswith(kinds) and not needs_less(line, present)]
    assert sorted(gone) == [], "these are gone"
    assert sorted(present - recorded) == [], "these are new: run `make promises`"


def test_no_command_option_tool_route_setting_or_signature_is_gone():
    parts = (surface.of_commands, surface.of_mcp, surface.of_library, surface.of_the_rest)
    kinds = ("command", "tool", "resource", "library", "route", "setting")
    compare(kinds, (line for part in parts for line in part()))


@pytest.mark.timeout(600)
def test_no_json_field_is_gone(repository, tmp_path, start_redis):
    tour = Tour(tmp_path)
    tour.fill()
    tour.rest()
    tour.with_redis(start_redis().url)
    everything = {" ".join(words) for words, _ in commands()}
    assert everything - {command for command, _ in tour.answers} == _WITHOUT_REPORT
    compare(("json",), surface.of_answers(tour.answers))
