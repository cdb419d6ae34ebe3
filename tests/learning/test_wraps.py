import json
import sys
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lanemem import AsyncMemory, LanememError, Memory, times
from lanemem.learning import continuity
from lanemem.memory.entries import associations
from learning_support import INCIDENTS, NAME, TEXT, cite, learn, proven, wrap
from support import LANEMEM, append, ask, days_ago, exported, run, texts


def save(edits, *options, code=0):
    return ask(
        "wrap",
        "save",
        "-",
        *options,
        stdin=(edits if isinstance(edits, str) else json.dumps(edits)).encode(),
        code=code,
    )


def test_a_wrap_from_prepare_to_continuity(either_queue):
    run("drain")
    run("continuity", code=1)
    ref = run("add", "decision", INCIDENTS[0]).stdout.strip()
    run("add", "episode", "Of another agent", "--agent", "api")
    prepared = ask("wrap", "prepare")
    assert [memory["ref"] for memory in prepared["memories"]] == [ref] and len(
        ask("wrap", "status")["open"]
    ) == 1
    late = run("add", "episode", "heron uses port 7421").stdout.strip()
    edits = {
        "token": prepared["token"],
        "state": "Mending retries",
        "context": "After the outage",
        "lessons": [
            {"name": NAME, "text": TEXT, "topic": "payments", "evidence": cite((ref, "double tickets"))}
        ],
    }
    assert save(edits)["lessons"][0].items() >= {"name": NAME, "level": 1, "problems": []}.items()
    for token in (prepared["token"], "unknown"):
        run("wrap", "save", "-", stdin=json.dumps({"token": token}).encode(), code=1)
    assert all(
        part in run("continuity").stdout for part in ("Mending retries", f"{NAME} | 1x", "webhooks", "outage")
    )
    assert all(part in run("context").stdout for part in (TEXT, "Mending retries"))
    assert [memory["ref"] for memory in ask("wrap", "prepare")["memories"]] == [late]
    cancelled = ask("wrap", "prepare", "--all")
    assert len(cancelled["memories"]) == 2 and ask("wrap", "cancel") == {"cancelled": 2}
    run("wrap", "save", "-", stdin=json.dumps({"token": cancelled["token"]}).encode(), code=1)
    assert ask("wrap", "status")["unwrapped"] == 1 and f"+ {NAME} | 1x" in run("wrap", "diff").stdout
    assert len(ask("wrap", "history")["wraps"]) == 1 and ask("audit", "verify")["ok"]


def test_of_racing_saves_one_wins(spawn, tmp_path):
    ref = Memory().add(INCIDENTS[0])
    token = Memory().prepare_wrap()["token"]
    for n in range(6):
        (tmp_path / f"{n}.json").write_text(
            json.dumps(
                {
                    "token": token,
                    "lessons": [{"name": f"l{n}", "text": TEXT, "evidence": cite((ref, "tickets"))}],
                }
            )
        )
    savers = [spawn(LANEMEM, "wrap", "save", f"{n}.json", stdout=-3, stderr=-3) for n in range(6)]
    codes = [saver.wait() for saver in savers]
    assert sorted(codes) == [0] + [1] * 5 and [one["name"] for one in Memory().lessons()] == [
        f"l{codes.index(0)}"
    ]


def test_pages_hand_over_every_memory_once_while_writers_go_on(home, spawn):
    append(home, *({"text": f"old {n}", "agent": f"a{n % 3}", "lane": f"l{n % 5}"} for n in range(1200)))
    script = "import sys, lanemem\nm = lanemem.Memory()\nfor n in range(200): m.add(f'{sys.argv[1]} {n}')"
    writers, memory, seen = [spawn(sys.executable, "-c", script, n) for n in range(2)], Memory(), []
    while True:
        is_over = all(writer.poll() is not None for writer in writers)
        prepared = memory.prepare_wrap(everyone=True)
        assert len(prepared["memories"]) <= 200
        seen += [one["text"] for one in prepared["memories"]]
        memory.save_wrap({"token": prepared["token"]})
        if is_over and not prepared["remaining"]:
            break
    assert len(seen) == len(set(seen)) == len(exported()) == 1600


def test_a_continuity_document_is_read_and_its_routing_carried_out():
    memory = proven()
    for incident in ("Cache misses doubled at noon", "A stale cache served old fares"):
        learn(memory, incident, "purge_cache", "Purge the cache on a fare change")
    ref = memory.add("Surnames were cut off on the boarding pass")
    memory.prepare_wrap()
    document = f"""# Ferry — Memory (v1)\r
## State\r
Printing passes\r
## Patterns
{{printing:
- !! wide_fields | 3x (2020-01-01) [evidence: {ref[5:]} "cut surnames"] [no-contradicts] — Leave room
  for long names
}}
- purge_cache | 2x ({days_ago(0)[:10]})
## Decisions
[decided(rationale: "cost")] Thermal paper
## Context
The kiosk pilot
```crystal-decisions
purge_cache | crystallize | timeless | just-in-time
```
"""
    results = {
        one["name"]: (one["level"], one["placement"], one["problems"]) for one in save(document)["lessons"]
    }
    assert results == {
        "wide_fields": (1, "working", ["self-assigned"]),
        "purge_cache": (2, "crystal", []),
        NAME: (2, "working", ["dropped"]),
    }
    wide = ask("lesson", "show", "wide_fields")
    assert (wide["text"], wide["topic"]) == ("Leave room for long names", "printing")
    before, printed = memory.lessons(), run("continuity").stdout
    memory.prepare_wrap()
    assert not any(one["problems"] for one in save(printed)["lessons"])
    assert (memory.lessons(), run("continuity").stdout) == (before, printed) and "Thermal paper" in printed


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_wrap_file_may_be_saved_any_way(encoding):
    token = Memory().prepare_wrap()["token"]
    Path("wrap.json").write_bytes(f'\r\n{{"token": "{token}",\r\n"state": "Café",}}\r\n'.encode(encoding))
    run("wrap", "save", "wrap.json")
    assert ask("continuity")["state"] == "Café"


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('{"token": "T", "lesons": []}', "Did you mean 'lessons'"),
        ('{"token": "T",\n"state": }', "line 2"),
        ("just words", "neither JSON"),
        ("## Patterns\n- retries (1x): need keys", "cannot be read"),
        ("{}", "no token"),
        ('{"token": "T", "affect": {"intensity": 7}}', "0 to 1"),
        (" " * 2**21, "1 MiB"),
    ],
    ids=range(7),
)
def test_a_bad_wrap_names_its_cause_and_stays_open(content, cause):
    token = Memory().prepare_wrap()["token"]
    assert (
        cause
        in run("wrap", "save", "-", stdin=content.replace('"T"', f'"{token}"').encode(), code=None).stderr
    )
    assert len(ask("wrap", "status")["open"]) == 1


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=4),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(
            st.sampled_from(
                (
                    "token lessons name text evidence ref why affect "
                    "tag placement state supersedes timeless topic"
                ).split()
            ),
            inner,
            max_size=4,
        )
    ),
)
MARKDOWN = st.lists(
    st.sampled_from(
        [
            "## Patterns\n",
            "## State\n",
            "- a",
            " | 2x",
            " (2026-01-01)",
            '[evidence: x "y"]',
            "[evidence:",
            "{t:",
            "\n",
            "  ",
            "```crystal-decisions\n",
            "```\n",
            " | compost",
            "\0",
        ]
    ),
    max_size=15,
).map("".join)


@given(JSON.map(json.dumps) | MARKDOWN)
def test_any_proposal_is_read_or_refused(source):
    with suppress(LanememError):
        assert all(edit.name for edit in continuity.read(source, "it").edits)


def test_placement_decides_where_a_lesson_shows():
    memory = proven(timeless=True)
    assert learn(memory, "A stale cache served old fares", "purge", "Purge caches", placement="crystal") == (
        1,
        ["unproven"],
    )
    assert wrap(memory, {"name": NAME, "placement": "compost", "timeless": False}) == [(2, ["timeless"])]
    assert "timeless" in run("lesson", "place", NAME, "compost", code=1).stderr
    wrap(memory, {"name": NAME, "placement": "crystal"})
    assert TEXT not in run("context").stdout and TEXT in run("context", "does this call need a key").stdout
    assert NAME in run("lesson", "index").stdout and texts(memory.recall("needs a key")) == [TEXT]
    assert (
        memory.show(memory.recall("needs a key")[0].ref).lesson["level"] == 2
        and memory.recall("key", lane="x") == []
    )
    payload = {"hook_event_name": "UserPromptSubmit", "session_id": "s", "prompt": "which calls need a key?"}
    assert [TEXT in run("hook", stdin=json.dumps(payload).encode()).stdout for _ in range(2)] == [True, False]
    memory.place_lesson(NAME, "constitution")
    assert TEXT in run("context", "--budget", 260).stdout
    memory.place_lesson("purge", "compost")
    assert (
        "Purge" not in run("context", "purge caches").stdout
        and len(ask("lesson", "list", "--all")["lessons"]) == 2
    )


def test_topics_are_computed_scoped_and_rendered(home, tmp_path):
    memory = Memory()
    for age, text in enumerate(INCIDENTS[:2]):
        append(home, {"id": f"m{age}", "text": text, "at": days_ago(age + 1), "place": {"chat": f"c{age}"}})
        wrap(
            memory,
            {"name": NAME, "text": TEXT, "topic": "Card: Payments/../x", "evidence": cite((f"m{age}", text))},
        )
    [topic] = ask("topics", "card-payments-x", "--chat", "c1")["topics"]
    assert (topic["cites"], topic["days"], topic["last_reinforced"][:10]) == (2, 2, days_ago(1)[:10])
    run("topics", "card-payments-x", "--chat", "other", code=1)
    run("render")
    page = (tmp_path / "memory/topics/card-payments-x.md").read_text()
    assert page.startswith(f"---\nheading: {TEXT}\ncites: 2\ndays: 2\n") and "main#m0" in page
    assert (
        TEXT in (tmp_path / "MEMORY.md").read_text()
        and TEXT in (tmp_path / "memory/strategy-notes.md").read_text()
    )
    assert ask("heartbeat")["imported"] == 0
    memory.place_lesson(NAME, "compost")
    run("render")
    assert not list((tmp_path / "memory/topics").iterdir())


def test_associations_form_strengthen_fade_and_are_followed():
    memory = Memory()
    evidence = cite(*((memory.add(text), text) for text in INCIDENTS[:2]))
    strengths = []
    for intensity in (0.5, 0.8):
        wrap(
            memory,
            {"name": NAME, "text": TEXT, "evidence": evidence},
            affect={"tag": "alarmed", "intensity": intensity},
        )
        strengths += [link["strength"] for link in ask("graph", "--format", "json")["links"]]
    assert strengths == [1.0, 2.4] and f'"{evidence[0]["ref"]}"' in run("graph").stdout
    first, second = memory.recall("webhooks", explain=True)
    assert (second.text, second.via, list(second.explain)) == (INCIDENTS[1], first.ref, ["association"])
    row = {"at": days_ago(0), "fields": {"refs": ["a", "b"], "gain": 1}}
    assert [
        [link["strength"] for link in associations.fold([row], times.now() + days * times.DAY)]
        for days in (30, 120)
    ] == [[0.5], []]


def test_an_association_leads_to_nothing_that_is_hidden_or_out_of_scope():
    memory = Memory()
    refs = [memory.add(INCIDENTS[0], lane="a"), memory.add(INCIDENTS[1], visibility="private")]
    wrap(memory, {"name": NAME, "text": TEXT, "evidence": cite(*zip(refs, INCIDENTS, strict=False))})
    assert [
        len(hits)
        for hits in (
            memory.recall("webhooks"),
            memory.recall("webhooks", lane="a"),
            Memory(agent="b").recall("webhooks"),
        )
    ] == [2, 1, 1]
    assert ask("graph", "--json", "--agent", "b") == {"nodes": [], "links": []}


def lesson_line(name, age, **fields):
    return {
        "op": "enter",
        "at": days_ago(age),
        "entries": [{"type": "lesson", "key": name, "agent": "main", "fields": {"text": name, **fields}}],
    }


def test_feedback_moves_confidence_and_suggestions_bring_back_what_fades(home, monkeypatch):
    append(
        home,
        lesson_line("fading", 200),
        lesson_line("web", 0, domain="frontend"),
        lesson_line("general", 0),
        lesson_line("api", 0, domain="backend"),
        lesson_line("old", 10, level=2),
    )
    memory = Memory()
    assert [
        memory.rate_lesson("general", helpful=verdict)["confidence"] for verdict in (True, True, False)
    ] == [
        0.55,
        0.595,
        0.506,
    ]
    assert [one["name"] for one in memory.suggest_lessons(domain="BACKEND", limit=3)] == [
        "api",
        "general",
        "fading",
    ]
    assert "fading" not in run("lesson", "suggest", "--min-confidence", 0.45).stdout
    assert len(ask("lesson", "list", "--min-confidence", 0.45)["lessons"]) == 4
    monkeypatch.setenv("LANEMEM_SESSION", "s1")
    assert [ask("lesson", "feedback", "api", "helpful")["confidence"] for _ in range(2)] == [0.55, 0.55]
    prepared = memory.prepare_wrap()
    assert (set(prepared["stale"]), prepared["crystal_candidates"]) == ({"fading", "old"}, ["old"])


def test_a_malformed_entry_is_a_dead_letter_and_breaks_no_read(home):
    append(
        home,
        lesson_line("a", 0, evidence=[{"ref": 1}]),
        lesson_line("b", 0, level="high"),
        {"op": "enter", "entries": [3]},
    )
    assert (ask("drain")["rejected"], Memory().lessons()) == (3, [])


@pytest.mark.anyio
async def test_the_async_client_learns_too():
    async with AsyncMemory() as memory:
        evidence = cite((await memory.add(INCIDENTS[0]), "webhooks"))
        await memory.save_wrap(
            {
                "token": (await memory.prepare_wrap())["token"],
                "lessons": [{"name": NAME, "text": TEXT, "evidence": evidence}],
            }
        )
        assert (await memory.rate_lesson(NAME, helpful=True))["confidence"] == 0.55


def test_flags_complete_the_affect_of_a_file():
    edits = {"token": Memory().prepare_wrap()["token"], "affect": {"tag": "focused", "intensity": 0.2}}
    run("wrap", "save", "-", "--intensity", 0.9, stdin=json.dumps(edits).encode())
    assert ask("wrap", "history")["wraps"][0]["affect"] == {"tag": "focused", "intensity": 0.9}
