import pytest
from hypothesis import given
from hypothesis import strategies as st

from lanemem import LanememError, Memory, NotFound, UsageError, times
from support import append, texts


@pytest.fixture
def memory():
    with Memory() as client:
        yield client


def days_ago(days):
    return times.to_iso(times.now() - days * times.DAY)


def test_an_empty_home_has_no_hits_and_is_not_made(memory, home):
    assert memory.recall("anything") == []
    assert not home.exists()


def test_depths_and_limit(memory, home):
    append(home, *({"text": f"heron {i}"} for i in range(300)))
    sizes = [len(memory.recall("heron", depth=depth)) for depth in ("simple", "medium", "deep")]
    assert sizes == [5, 15, 50]
    assert (len(memory.recall("heron")), len(memory.recall("heron", limit=250))) == (15, 250)
    with pytest.raises(UsageError, match="Did you mean 'deep'"):
        memory.recall("heron", depth="depp")


def test_words_are_stemmed_and_titles_and_tags_count(memory):
    memory.add("Retries need a key", title="Idempotency", tags=["payments"])
    memory.add("unrelated")
    for query in ("how do we retry?", "idempotency", "payment"):
        assert texts(memory.recall(query)) == ["Retries need a key"]


def test_scores_from_stores_of_any_size_compare(memory, home):
    append(home, *({"text": f"the migration of birds {i}", "agent": "big"} for i in range(500)))
    append(home, {"text": "postgres deadlock fixed by retrying the migration", "agent": "small"})
    assert memory.recall("postgres deadlock migration")[0].agent == "small"


@pytest.mark.parametrize(
    "query",
    [
        "don't",
        "C++",
        "conf.yaml",
        "what failed?",
        "a:b",
        '"',
        "NOT",
        "x OR",
        "near(",
        "*",
        "🦆",
        "-Wall",
        "%",
    ],
)
def test_search_syntax_is_only_text(memory, query):
    memory.add(f"see {query} here")
    memory.add("unrelated words")
    assert texts(memory.recall(query)) == [f"see {query} here"]


@given(st.text(st.characters(), max_size=30))
def test_any_text_is_a_valid_query(memory, query):
    memory.add("heron")
    assert memory.recall(f"heron {query}")
    assert memory.recall(query).behind is False


@given(st.text(min_size=1).filter(str.strip))
def test_text_keeps_every_character(memory, text):
    assert memory.show(memory.add(text)).text == text


@pytest.mark.parametrize(
    ("text", "query"),
    [
        ("部署前必须清空缓存目录", "缓存"),
        ("設定を再読み込みする", "設定"),
        ("배포를 중단했다", "배포"),
        ("清空redis缓存", "Redis"),
        ("Zoë's café", "ZOE cafe"),
        ("cafe\u0301", "café"),
        ("Straße", "STRASSE"),
        ("कैश साफ़ करें", "कैश"),
    ],
)
def test_other_scripts_are_found(memory, text, query):
    memory.add(text)
    memory.add("unrelated 目标")
    assert texts(memory.recall(query)) == [text]


def test_a_whole_identifier_or_phrase_comes_first(memory):
    for text in (
        "use kestrel-blue-42 now",
        "kestrel-red-17",
        "blue 42 kestrel",
        "先清空缓存",
        "清空",
        "缓存",
    ):
        memory.add(text)
    assert memory.recall("kestrel-blue-42")[0].text == "use kestrel-blue-42 now"
    assert memory.recall("清空缓存")[0].text == "先清空缓存"


def test_recency_and_verification_reorder_ties_but_bury_nothing(memory, home):
    append(
        home,
        {"text": "heron port alpha", "id": "new", "at": days_ago(1)},
        {"text": "heron port gamma", "id": "old", "at": days_ago(20)},
        {"text": "heron port proxy timeout", "id": "best", "at": days_ago(900)},
    )
    assert [hit.id for hit in memory.recall("heron port proxy timeout")] == ["best", "new", "old"]
    for _ in range(3):
        memory.verify("old")
    assert [hit.id for hit in memory.recall("heron port proxy timeout")] == ["best", "old", "new"]


def test_staleness_counts_from_the_last_verification(memory, home, monkeypatch):
    append(
        home, {"text": "heron a", "id": "old", "at": days_ago(31)}, {"text": "heron b", "at": days_ago(29)}
    )
    assert [hit.stale for hit in memory.recall("heron")] == [False, True]
    assert texts(memory.recall("heron", stale=False)) == ["heron b"]
    verified = memory.verify("main#old", by="reviewer")
    assert (verified.stale, verified.verified_by, verified.at[:10]) == (False, "reviewer", days_ago(31)[:10])
    monkeypatch.setenv("LANEMEM_RECALL_STALE_DAYS", "7")
    assert texts(Memory().recall("heron", stale=False)) == ["heron a"]


def test_stale_memories_cannot_crowd_out_a_fresh_one(memory, home):
    append(home, *({"text": f"heron heron {i}", "at": days_ago(99)} for i in range(500)))
    memory.add("a heron among many other words")
    assert len(memory.recall("heron", stale=False)) == 1


def test_an_error_solution_is_split(memory):
    hit = memory.show(memory.add("std::bad_alloc in a::b :: reserve first :: always", kind="error-solution"))
    assert (hit.signature, hit.fix) == ("std::bad_alloc in a::b", "reserve first :: always")


def test_a_bare_id_serves_where_it_is_unambiguous(memory, home):
    append(home, {"text": "one", "id": "x", "agent": "a"})
    assert memory.show("x").ref == "a#x"
    append(home, {"text": "two", "id": "x", "agent": "b"})
    with pytest.raises(NotFound, match="a#x, b#x"):
        memory.show("x")


def test_limits_are_named(memory):
    memory.add("é" * 131_072)
    with pytest.raises(LanememError, match="256 KiB"):
        memory.add("é" * 131_073)
    assert memory.recall(" ".join(f"w{i}" for i in range(2900))) == []
    with pytest.raises(LanememError, match="16 KiB"):
        memory.recall("x" * 16_385)
