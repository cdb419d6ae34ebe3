"""Identifiers, conversations, dates and errors."""

import pytest

from lanemem import Memory
from support import append, ask, run, texts

TALK = [
    "Ines: Good to see you! How was the weekend?",
    "Omar: Lovely. What did you adopt from the shelter?",
    "Ines: A greyhound called Pip.",
    "Omar: I won the chess tournament last week.",
    "Ines: Well done, chess is hard.",
]


@pytest.fixture
def memory():
    with Memory() as client:
        yield client


@pytest.mark.parametrize(
    ("identifier", "queries"),
    [
        (
            "parseHTTPResponse",
            ["parseHTTPResponse", "parsehttpresponse", "http response", "parse_http_response"],
        ),
        ("max_retry_count", ["max_retry_count", "retries", "maxRetryCount"]),
        ("src/billing/rates.py", ["src/billing/rates.py", "rates.py", "billing"]),
        ("猫が好きです", ["猫"]),
    ],
)
def test_identifiers_are_found_whole_and_by_their_parts(memory, identifier, queries):
    memory.add(f"see {identifier} here")
    memory.add("something else")
    assert [texts(memory.recall(query)) for query in queries] == [[f"see {identifier} here"]] * len(queries)


def test_languages_named_by_a_letter_are_kept_apart(memory):
    for language in ("C++", "C#", "C"):
        memory.add(f"written in {language}")
    assert [texts(memory.recall(name)) for name in ("c++", "C#")] == [["written in C++"], ["written in C#"]]


def test_a_word_that_one_memory_holds_brings_no_padding(memory, home):
    notes = [
        "Is the heron cache warm?",
        "use kestrel-blue-42",
        "blue paint",
        "loadConfigFile fails",
        "config",
    ]
    append(
        home, *({"text": text, "run": "notes"} for text in notes), *({"text": t, "run": "talk"} for t in TALK)
    )
    for word in ("heron", "kestrel-blue-42", "loadConfigFile", "greyhound", "shelter"):
        assert len(memory.recall(word)) == 1, word


def test_notes_of_one_run_lend_each_other_nothing(memory, home):
    append(
        home,
        *({"text": text, "run": "r"} for text in ("alpha", "heron port proxy", "beta", "gamma", "delta")),
    )
    assert texts(memory.recall("heron port")) == ["heron port proxy"]


def test_the_answer_to_a_matching_question_is_found(memory, home):
    append(home, *({"text": text, "run": "talk"} for text in TALK))
    append(home, {"text": "Which port does heron use?", "lane": "a"}, {"text": "7421", "lane": "a"})
    assert TALK[2] in texts(memory.recall("What did Ines adopt from the shelter?"))[:2]
    assert memory.recall("When did Omar win at chess?")[0].text == TALK[3]
    assert "7421" in texts(memory.recall("heron port"))


@pytest.mark.parametrize("hidden", [{"visibility": "private"}, {"kind": "diary"}, {"user": "other"}])
def test_a_neighbour_passes_the_same_filters(home, hidden):
    lines = [{"text": text, "run": "talk", "agent": "a"} for text in [*TALK, *TALK[3:]]]
    append(home, *lines[:2], lines[2] | hidden, *lines[3:])
    hits = Memory(user="me").recall("What did Ines adopt from the shelter?", kind="episode")
    assert hits and TALK[2] not in texts(hits)


@pytest.mark.parametrize("date", ["in May 2023", "on 7 May, 2023", "on May 7th", "2023-05-07"])
def test_a_date_in_the_query_picks_its_memory_from_many(memory, home, date):
    append(home, {"text": "deployed the heron service with care", "at": "2023-05-07T10:00:00Z", "id": "then"})
    others = 300 if "2023" in date else 50
    append(
        home,
        *({"text": f"deployed the heron service n{n}", "at": "2023-09-01T10:00:00Z"} for n in range(others)),
    )
    assert memory.recall(f"what was deployed {date}")[0].id == "then"


def test_an_error_finds_its_solution_although_the_details_differ(memory, home):
    error = 'File "{0}/pool.py", line {1}, in get\nPoolTimeout: no connection at {2} after {1}ms'
    ref = memory.add(error.format("/srv/old", 12, "0x7f00aa") + " :: raise pool_size", kind="error-solution")
    memory.add("PoolTimeout: queue is closed :: reopen it", kind="error-solution")
    append(
        home, *({"text": f"/opt/new/app/pool.py line 987 has 0x55ee10 and 987ms, n{n}"} for n in range(300))
    )
    frames = "".join(f'File "/opt/new/app/m{n}.py", line {n}, in f{n}\n' for n in range(80))
    for query in (
        error.format("/opt/new/app", 987, "0x55ee10"),
        frames + error.format("/opt/new/app", 987, "0x55ee10"),
    ):
        assert memory.recall(query)[0].ref == ref


def test_a_rare_word_is_found_in_a_very_long_query(memory, home):
    filler = [f"w{n}" for n in range(1999)]
    append(
        home,
        *({"text": " ".join(filler[n % 5 :: 5]) + f" n{n}"} for n in range(100)),
        {"text": "capercaillie"},
    )
    assert "capercaillie" in texts(
        memory.recall(" ".join([*filler[:1500], "capercaillie", *filler[1500:]]), limit=100)
    )


@pytest.mark.parametrize("copies", [3, 700])
def test_copies_are_one_hit_with_a_count_of_those_visible(memory, home, copies):
    append(home, *({"text": "heron heron", "agent": f"a{n % 3}"} for n in range(copies)))
    append(
        home, {"text": "heron heron", "agent": "b", "visibility": "private"}, {"text": "one more heron note"}
    )
    assert [(hit.text, hit.count) for hit in memory.recall("heron")] == [
        ("heron heron", copies),
        ("one more heron note", 1),
    ]


def test_the_shares_add_up_to_the_score(memory):
    memory.verify(memory.add("Heron uses port 7421"))
    [hit] = ask("recall", "Heron port", "--explain")["hits"]
    assert hit["explain"].keys() >= {"words", "entities", "recency", "verification"}
    assert sum(hit["explain"].values()) == pytest.approx(hit["score"], abs=1e-4)
    assert "words +0." in run("recall", "heron", "--explain").stdout


def test_showing_a_memory_counts_as_a_use_and_queues_no_write(memory):
    first = memory.add("heron alpha")
    memory.add("heron gamma")
    assert memory.show(first).uses == 0 and ask("status")["pending"] == 0
    assert ask("drain") == {"applied": 0, "duplicates": 0, "rejected": 0}
    run("reindex")
    assert [(hit.text, hit.uses) for hit in memory.recall("heron")] == [
        ("heron alpha", 1),
        ("heron gamma", 0),
    ]
