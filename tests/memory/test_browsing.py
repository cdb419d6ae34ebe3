"""Filters, search and the timeline."""

import pytest

from lanemem import AsyncMemory, Memory
from support import append, ask, run, texts

WANTED = {
    "text": "one weak heron among other words",
    "kind": "decision",
    "tags": ["pond", "x"],
    "at": "2024-03-05T23:00:00Z",
    "place": {"workspace": "W1", "chat": "C1", "chatName": "Général", "thread": "T1"},
}


def found(*arguments):
    return [hit["text"] for hit in ask(*arguments)["hits"]]


@pytest.mark.parametrize(
    "narrowing",
    [
        ["--kind", "decision"],
        ["--tag", "pond"],
        ["--since", "2024-03-05", "--until", "2024-03-05"],
        ["--chat", "#GÉNÉRAL", "--workspace", "W1"],
        ["--thread", "T1"],
    ],
)
def test_filters_apply_before_the_limit_in_every_read(home, narrowing):
    other = {"tags": ["ponds"], "place": {"chat": "C2", "thread": "T11"}}
    append(home, WANTED, *({"text": f"heron heron {n}", **other} for n in range(300)))
    for read in (["recall", "heron"], ["search", "heron"], ["timeline"]):
        assert found(*read, *narrowing, "--limit", 2) == [WANTED["text"]]


def test_a_place_is_shown():
    run("add", "episode", "heron", "--chat", "C1", "--chat-name", "general", "--workspace", "W1")
    assert "| in W1 / general" in run("recall", "heron").stdout
    assert Memory().recall("heron", since="1h")[0].place == {
        "workspace": "W1",
        "chat": "C1",
        "chat_name": "general",
    }
    assert "7d" in run("timeline", "--since", "lately", code=2).stderr


def test_the_timeline_is_newest_first_and_walled(home):
    append(home, *({"text": f"day {day}", "at": f"2024-03-0{day}"} for day in (2, 3, 1)))
    append(home, {"text": "day hidden", "agent": "a", "visibility": "private"})
    assert found("timeline") == ["day 3", "day 2", "day 1"]
    assert found("search", "hidden") == []


def test_search_prefers_the_phrase_and_else_counts_words(home):
    notes = ["the Café rota\nskips holidays", "rota for the café skips", "holidays only", "50% off_"]
    append(home, *({"text": text} for text in notes))
    assert found("search", "CAFE rota skips") == notes[:1]
    assert found("search", "holidays, skips rota?") == notes[:3]
    assert found("search", "0% off_") == notes[3:] and found("search", "5_%") == []


def test_search_gives_excerpts_unless_asked():
    text = "word " * 500 + "port 7421 " + "word " * 500
    with Memory() as memory:
        memory.add(text)
        [hit] = memory.search(r"PORT \d{4}", regex=True)
        assert "port 7421" in hit.text and len(hit.text) < 300
    assert found("search", "7421", "--full") == [text]


@pytest.mark.parametrize(
    ("pattern", "message"),
    [
        ("(", "not valid"),
        ("(?a)(?u)x", "not valid"),
        ("(a|aa)+$", "time limit"),
        ("((a{999}){999}){999}", "repeats"),
    ],
)
def test_a_bad_regular_expression_gets_a_message(home, pattern, message):
    append(home, {"text": "a" * 200 + "!"})
    done = run("search", "--regex", pattern, code=None)
    assert done.returncode and message in done.stderr


@pytest.mark.anyio
async def test_the_async_client_has_them_too():
    async with AsyncMemory() as memory:
        await memory.add("heron 2", replaces=await memory.add("heron 1"), place={"chat": "C"})
        assert texts(await memory.search("eron")) == texts(await memory.timeline(chat="c")) == ["heron 2"]
