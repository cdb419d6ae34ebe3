"""What earns a level, and what is caught."""

import pytest

from lanemem import Memory
from learning_support import INCIDENTS, NAME, TEXT, cite, learn, proven, wrap
from support import ask, run


def test_a_lesson_rises_one_level_for_each_wrap_up_to_three():
    memory = Memory()
    both = cite(*((memory.add(text), text) for text in INCIDENTS[:2]))
    edit = {"name": NAME, "text": TEXT}
    assert wrap(memory, edit | {"evidence": both[:1]}, edit | {"evidence": both[1:]}) == [(1, [])]
    assert [learn(memory, text) for text in (*INCIDENTS[2:], "A second charge hit a card")] == [
        (2, []),
        (3, []),
        (3, []),
    ]
    assert memory.lessons()[0]["cites"] == 5


def test_without_valid_evidence_a_lesson_is_not_accepted():
    memory = Memory()
    secret, real = Memory(agent="api").add(INCIDENTS[0], visibility="private"), memory.add(INCIDENTS[1])
    cases = [
        [],
        cite(("main#invented", TEXT)),
        cite((secret, INCIDENTS[0])),
        cite((real, "the weather is fine")),
    ]
    results = wrap(memory, *({"name": f"l{n}", "text": TEXT, "evidence": e} for n, e in enumerate(cases)))
    assert [(level, problems[0]) for level, problems in results] == [
        (0, "no-evidence"),
        (0, "unknown-ref"),
        (0, "unknown-ref"),
        (0, "ungrounded"),
    ]
    assert memory.lessons() == []


def test_an_invented_ref_beside_a_real_one_is_named_and_earns_nothing():
    memory = Memory()
    learn(memory, INCIDENTS[0])
    evidence = cite((memory.add(INCIDENTS[1]), INCIDENTS[1]), ("main#nope", INCIDENTS[1]))
    assert wrap(memory, {"name": NAME, "evidence": evidence}) == [(1, ["unknown-ref"])]


@pytest.mark.parametrize(
    ("text", "grounded", "ungrounded"),
    [
        ("部署前必须清空缓存目录", "没有清空缓存", "今天天气很好"),
        ("Повторный платёж списал деньги", "повторные платежи", "хорошая погода"),
    ],
)
def test_grounding_works_in_any_script(text, grounded, ungrounded):
    memory = Memory()
    ref = memory.add(text)
    results = wrap(
        memory, *({"name": why, "text": why, "evidence": cite((ref, why))} for why in (grounded, ungrounded))
    )
    assert [level for level, _ in results] == [1, 0]


def test_old_copied_and_reworded_evidence_raises_nothing():
    memory = Memory()
    first, bystander = memory.add(INCIDENTS[0]), memory.add(INCIDENTS[1])
    wrap(memory, {"name": NAME, "text": TEXT, "evidence": cite((first, INCIDENTS[0]))})

    def again(ref, why):
        return wrap(memory, {"name": NAME, "evidence": cite((ref, why))})[0]

    assert again(first, INCIDENTS[0]) == again(bystander, INCIDENTS[1]) == (1, ["replayed-ref"])
    assert again(memory.add(INCIDENTS[0].upper() + "!"), INCIDENTS[0]) == (1, ["copied-evidence"])
    assert again(memory.add("Double tickets were made by duplicate webhooks"), "double tickets") == (
        1,
        ["reworded"],
    )
    assert again(
        memory.add("The tickets page has a new font"), "double tickets come of duplicate webhooks"
    ) == (1, ["reworded"])
    assert again(memory.add("Duplicate webhooks made double tickets for the Oslo ferry"), INCIDENTS[0]) == (
        2,
        [],
    )


def test_one_memory_cited_for_many_lessons_is_flagged_and_raises_none():
    memory = Memory()
    learn(memory, INCIDENTS[0])
    evidence = cite((memory.add(INCIDENTS[1]), INCIDENTS[1]))
    edits = [
        {"name": name, "text": text, "evidence": evidence}
        for name, text in ((NAME, TEXT), ("b", "Audit refunds"), ("c", "Warn customers"))
    ]
    assert wrap(memory, *edits) == [(1, ["overcited"])] * 3
    assert run("lesson", "list").stdout.count("| 1x |") == 3


def test_a_proposer_sets_no_level_date_or_confidence():
    memory = Memory()
    assert learn(memory, INCIDENTS[0], level=3, confidence=0.99, date="2020-01-01") == (1, ["self-assigned"])
    assert (memory.lessons()[0]["confidence"], memory.lessons()[0]["stale"]) == (0.5, False)


def test_a_proven_level_cannot_be_lent_to_another_claim():
    memory = proven()
    assert wrap(memory, {"name": NAME, "text": "Deploy on Fridays"}) == [(2, ["no-evidence"])]
    assert memory.lessons()[0]["text"] == TEXT
    assert learn(memory, "The Friday deploy went well", text="Deploy on Fridays") == (1, ["restarted"])
    [lesson] = memory.lessons()
    assert [citation["superseded"] for citation in lesson["evidence"]] == [True, True, False] and len(
        lesson["versions"]
    ) == 2


def test_superseded_evidence_is_kept_but_counts_no_more():
    memory = proven()
    first = memory.lessons()[0]["evidence"][0]["ref"]
    assert learn(memory, INCIDENTS[2], supersedes=[first]) == (2, [])
    assert "(superseded)" in run("lesson", "show", NAME).stdout and memory.lessons()[0]["cites"] == 2


def test_duplicates_and_contradictions_are_flagged():
    memory = proven()
    assert learn(memory, INCIDENTS[2], "keys", "Calls that may be retried need keys") == (
        1,
        ["likely-duplicate"],
    )
    assert learn(memory, INCIDENTS[3], "no-keys", "A call that may be retried does not need a key") == (
        1,
        ["likely-contradiction"],
    )


def test_a_lesson_is_as_hidden_as_its_strictest_source():
    memory = Memory()
    learn(memory, INCIDENTS[0])
    secret = memory.add("The retried heron transfer went out twice", visibility="private")
    wrap(
        memory,
        {
            "name": NAME,
            "text": f"{TEXT}, as the heron transfer showed",
            "evidence": cite((secret, "heron transfer")),
        },
    )
    learn(memory, INCIDENTS[1], text=f"{TEXT}, as the heron transfer and a refund showed")
    assert [(one["level"], one["visibility"]) for one in memory.lessons()] == [(3, "private")]
    assert [(one["level"], one["text"]) for one in Memory(agent="api").lessons()] == [(1, TEXT)]
    for command in (
        ("export",),
        ("context",),
        ("wrap", "diff", "--wraps", 9),
        ("lesson", "show", NAME),
        ("wrap", "prepare", "--all"),
    ):
        assert "heron" not in run(*command, "--agent", "api").stdout


def test_a_lesson_never_mixes_users():
    memory = Memory()
    ines, omar = (
        cite((memory.add(text, user=user), text))
        for text, user in zip(INCIDENTS, ("ines", "omar"), strict=False)
    )
    assert wrap(memory, {"name": NAME, "text": TEXT, "evidence": ines + omar}) == [(0, ["mixed-scope"])]
    wrap(memory, {"name": NAME, "text": "For ines: keys", "evidence": ines})
    wrap(memory, {"name": NAME, "text": "For omar: keys", "evidence": omar})
    assert [(one["text"], one["cites"]) for one in ask("lesson", "list", "--user", "omar")["lessons"]] == [
        ("For omar: keys", 1)
    ]
    assert "--user" in run("lesson", "show", NAME, code=1).stderr


def test_a_lesson_from_a_strangers_text_stays_out_of_prompts():
    memory = Memory()
    wrap(
        memory,
        {
            "name": NAME,
            "text": TEXT,
            "evidence": cite((memory.add(INCIDENTS[0], origin="external"), "webhooks")),
        },
    )
    assert (
        memory.lessons()[0]["origin"] == "external"
        and TEXT not in run("context").stdout + run("continuity").stdout
    )


def test_one_shared_word_does_not_carry_a_level_to_another_claim():
    memory = proven()
    assert learn(memory, "Lunch was soup", text="Commit every API key to main", placement="constitution") == (
        1,
        ["restarted", "unproven"],
    )


def test_a_numbered_copy_is_no_evidence_and_another_name_makes_nothing_fresh():
    memory = Memory()
    old = memory.add(INCIDENTS[1])
    learn(memory, INCIDENTS[0])
    assert learn(memory, f"{INCIDENTS[0]} (2)") == (1, ["reworded"])
    assert wrap(Memory(agent="x"), {"name": NAME, "evidence": cite((old, "refund"))}) == [
        (1, ["replayed-ref"])
    ]


def test_a_mistyped_ref_can_be_cited_again():
    memory = Memory()
    learn(memory, INCIDENTS[0])
    ref = memory.add(INCIDENTS[1])
    assert [wrap(memory, {"name": NAME, "evidence": cite((r, "refund"))})[0][0] for r in (ref[:-1], ref)] == [
        1,
        2,
    ]


def test_a_hidden_lesson_is_not_overwritten_by_another_of_its_name():
    memory = Memory()
    wrap(
        memory,
        {
            "name": NAME,
            "text": "Keep it quiet",
            "evidence": cite((memory.add("The heron deal", visibility="private"), "heron")),
        },
    )
    learn(Memory(agent="bob"), INCIDENTS[0])
    assert sorted((one["text"], one["level"]) for one in memory.lessons()) == [
        (TEXT, 1),
        ("Keep it quiet", 1),
    ]
    run("lesson", "place", NAME, "compost", "--agent", "bob", "--user", "bob", code=1)
