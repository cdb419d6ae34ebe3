"""What other programs may append, and what becomes of it."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lanemem import Memory, limits
from lanemem.queue.lines import Batch
from support import append, ask, dead_letters, drain, exported, texts


def read(line):
    batch = Batch()
    batch.read(line, "line", 0)
    return batch


def test_every_field_is_kept(home):
    line = {
        "text": "Retries need a key",
        "kind": "hunch",
        "title": "Retries",
        "tags": ["payments"],
        "agent": "api",
        "run": "r1",
        "lane": "api",
        "user": "u1",
        "app": "shop",
        "visibility": "personal",
        "origin": "external",
        "at": "2026-09-21T10:00:00Z",
        "id": "D1:3",
    }
    append(home, line | {"ticket": {"number": 7}}, {"text": "bare"})
    full, bare = exported()
    assert full.items() >= (line | {"ref": "api#D1:3", "extra": {"ticket": {"number": 7}}}).items()
    assert (bare["agent"], bare["kind"], bare["visibility"], bare["run"]) == ("main", "episode", "team", None)


def test_a_claudemax_line_is_read(home):
    scope = {"runId": "r", "laneId": "l", "userId": "u", "appId": "a"}
    line = {"tier": "graph", "title": "T", "body": "B", "meta": {"tags": ["x"]}, "scope": scope}
    append(home, line | {"ts": "2026-09-21T10:00:00.250Z"})
    expected = {"kind": "graph", "title": "T", "text": "B", "tags": ["x"], "at": "2026-09-21T10:00:00.250Z"}
    assert exported()[0].items() >= (expected | {"run": "r", "lane": "l", "user": "u", "app": "a"}).items()


@pytest.mark.parametrize(
    "at",
    ["2026-09-21T12:00:00+02:00", "2026-09-21 10:00", "2026-09-21T10:00:00.000Z", 1789984800, 1789984800000],
)
def test_times_in_any_usual_form(at):
    assert read(json.dumps({"text": "x", "at": at}).encode()).envelopes[0].at == 1789984800_000000


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.encode(),
        lambda text: text.rstrip().encode(),
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.replace("\n", "\r\n").encode("utf-16"),
        lambda text: text.replace("\n", "\n\n  ").encode(),
        lambda text: text.replace("\n", "").encode(),
    ],
)
def test_files_as_people_save_them(home, saved):
    append(home, saved('{"text": "café one"}\n{"text": "café two"}\n'))
    assert drain(home).counts() == {"applied": 2, "duplicates": 0, "rejected": 0}
    with Memory() as memory:
        assert sorted(texts(memory.recall("café"))) == ["café one", "café two"]


BAD_LINES = {
    "not valid JSON": b"{'text': 'quotes'}",
    "not a JSON object": b'["text"]',
    "'text' is missing": b'{"title": "only"}',
    "'text' is empty": b'{"text": "  "}',
    "must be a string": b'{"text": 7}',
    "not UTF-8": b'{"text": "caf\xe9"}',
    "Did you mean 'private'": b'{"text": "x", "visibility": "privat"}',
    "Did you mean 'visibility'": b'{"text": "x", "visiblity": "private"}',
    "cannot be a file name": b'{"text": "x", "agent": "../up"}',
    "user is empty": b'{"text": "x", "user": ""}',
    "must be strings": b'{"text": "x", "lane": ["a"]}',
    "1 to 64": b'{"text": "x", "id": "a b"}',
    "not a time": b'{"text": "x", "at": "yesterday"}',
    "disagree": b'{"text": "x", "user": "a", "scope": {"userId": "b"}}',
    "newer format": b'{"text": "x", "v": 2}',
    "NaN": b'{"text": "x", "n": NaN}',
    "32 levels": b'{"text": "x", "n": ' + b"[" * 32 + b"]" * 32 + b"}",
    "levels of nesting": b"[" * 100_000,
    "256 KiB": json.dumps({"text": "x" * (limits.TEXT + 1)}).encode(),
    "1 MiB": b'{"text": "' + b"x" * 3 * limits.LINE + b'"}',
}


@pytest.mark.parametrize("cause", BAD_LINES)
def test_a_bad_line_is_kept_and_its_neighbours_land(home, cause):
    append(home, {"text": "before"}, BAD_LINES[cause] + b"\n", {"text": "after"})
    assert drain(home).counts() == {"applied": 2, "duplicates": 0, "rejected": 1}
    [letter] = dead_letters(home)
    assert cause in letter.reason
    kept = (home / "queue/dead" / letter.file).read_text().strip() if letter.file else letter.line
    assert kept.encode(errors="surrogateescape") == BAD_LINES[cause]


def test_status_counts_a_poison_line(home):
    append(home, *[b"nonsense\n" if i == 39 else {"text": f"note {i}"} for i in range(100)])
    assert ask("status").items() >= {"memories": 0, "pending": 100, "dead_letters": 0}.items()
    assert ask("drain") == {"applied": 99, "duplicates": 0, "rejected": 1}
    assert (
        ask("status").items() >= {"memories": 99, "pending": 0, "dead_letters": 1, "healthy": False}.items()
    )


def test_add_lands_behind_a_torn_line(home):
    append(home, b'{"id":"x","bo')
    with Memory() as memory:
        memory.add("otter")
        assert texts(memory.recall("otter")) == ["otter"]
    assert [letter.line for letter in dead_letters(home)] == ['{"id":"x","bo']


def test_a_record_is_salvaged_wherever_the_one_before_was_torn():
    whole = b'{"id": "x", "tags": ["a", "b"], "text": "say \\"{hi}\\""}'
    for length in range(1, len(whole)):
        batch = read(whole[:length] + b'{"text": "otter"}')
        assert [envelope.body["text"] for envelope in batch.envelopes] == ["otter"], length
        assert len(batch.dead) == 1


def test_part_of_a_torn_private_line_is_not_taken_for_a_record():
    assert read(b'{"visibility": "private", "reply": {"text": "hidden"}').envelopes == []


def test_an_id_makes_a_resend_harmless(home):
    first = {"text": "first", "id": "a"}
    append(home, first, first, first | {"agent": "other"}, {"text": "same"}, {"text": "same"})
    assert drain(home).counts() == {"applied": 4, "duplicates": 1, "rejected": 0}
    append(home, first, {"text": "second", "id": "a"})
    assert drain(home).counts() == {"applied": 0, "duplicates": 1, "rejected": 1}
    assert "second" in dead_letters(home)[0].line


def test_an_agent_that_differs_only_by_case_is_a_dead_letter(home):
    append(home, {"text": "a", "agent": "api"}, {"text": "b", "agent": "API"})
    assert drain(home).counts() == {"applied": 1, "duplicates": 0, "rejected": 1}
    assert "only by case" in dead_letters(home)[0].reason


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters(), max_size=8),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["tags", "runId"]), inner),
    max_leaves=4,
)
KEYS = "v op id agent at run user kind title text tags visibility tier body ts meta scope target by x".split()


@given(st.dictionaries(st.sampled_from(KEYS), JSON, max_size=3))
def test_any_object_is_either_kept_or_dead_and_what_is_kept_reads_back(fields):
    batch = read(json.dumps({"text": "x"} | fields).encode())
    assert len(batch) == 1
    for envelope in batch.envelopes:
        assert read(envelope.encode()).envelopes[0].encode() == envelope.encode()


@given(st.binary(max_size=60) | st.text('{}[]":,\\tex ', max_size=40).map(str.encode))
def test_no_bytes_vanish(line):
    assert len(read(line)) >= 1 or not line.strip(b"\0 \t\r\n\xef\xbb\xbf")


@pytest.mark.parametrize(
    "wall", [{"userId": "a"}, {"app_id": "a"}, {"private": True}, {"meta": {"visibility": "private"}}]
)
def test_other_spellings_of_a_wall_hold(home, wall):
    append(home, {"text": "heron", "original": "x", "users": [1], **wall})
    assert len(Memory().recall("heron")) == 1
    assert Memory(agent="other", user="b", app="b").recall("heron") == []


def test_a_foreign_tier_does_not_become_the_kind_on_the_way_through_redis():
    batch = Batch()
    batch.read(b'{"text": "x", "kind": "episode", "tier": "gold"}', "a", 0)
    batch.read(batch.envelopes[0].encode(), "b", 0)
    assert [envelope.body["kind"] for envelope in batch.envelopes] == ["episode"] * 2
