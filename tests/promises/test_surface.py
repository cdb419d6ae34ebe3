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
_WITHOUT_REPORT = {"logs", "worker", "hook", "mcp"}
_NEEDS = re.compile(r"(.*) needs \[(.*)\](.*)")


def needs_less(line, present):
    """What a call once needed may become optional, since every call that gave it still works."""
    old = _NEEDS.fullmatch(line)
    for new in filter(None, map(_NEEDS.fullmatch, present if old else ())):
        if (new[1], new[3]) == (old[1], old[3]) and set(new[2].split()) <= set(old[2].split()):
            return True
    return False


def test_an_argument_may_become_optional_but_not_needed():
    assert needs_less("command x needs [path]", {"command x needs []"})
    assert not needs_less("command x needs []", {"command x needs [path]"})
    assert not needs_less("command x needs [path]", {"command y needs []"})
    assert not needs_less("library f needs [a]", {"library f needs [] and is awaited"})


def compare(kinds, lines):
    """`make promises` adds what is new to the record. Nothing ever takes a line out of it."""
    recorded, present = set(RECORD.read_text().splitlines()), set(lines)
    if os.environ.get("RECORD_PROMISES"):
        recorded |= present
        RECORD.write_text("".join(f"{line}\n" for line in sorted(recorded)))
    missing = [line for line in recorded - present if line.startswith(kinds)]
    assert sorted(line for line in missing if not needs_less(line, present)) == [], "these are gone"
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
