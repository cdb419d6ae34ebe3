"""What hooks deliver unasked: the few things that matter, and otherwise nothing."""

import random
import re

import pytest

from hook_support import hook, payload
from lanemem import Project
from support import append, ask, days_ago, run

NOTES = (
    "Invoices are rounded to the cent on the server",
    "The logos are in the folder with the fonts",
    "You cannot migrate while the worker is up",
    "The test database is reset every night",
)


def told(prompt, **options):
    with Project(**options) as project:
        return project.context(prompt, only_relevant=True)


def entries(block):
    return re.findall(r"(?m)^- (\S+)", block)


def history(count=1500):
    """Commit messages in which every everyday word is rare, as in a real history."""
    chance = random.Random(1)
    parts = "cookie parser socket proxy cache resolver cipher mailbox tunnel header pager ledger".split()
    rest = [
        f"w{number}x" for number in range(600)
    ] + "ok thanks run tests commit rename variable good".split()
    for number in range(count):
        subject = f"{chance.choice(parts)}: {' '.join(chance.sample(rest, 4))}"
        yield {"text": f"{subject}\n{' '.join(chance.sample(rest, 12))}", "at": days_ago(count - number)}


@pytest.mark.parametrize("is_large", [False, True])
def test_it_speaks_when_a_memory_fits_and_is_silent_otherwise(home, is_large):
    append(home, *history(1500 * is_large), *({"text": text} for text in NOTES))
    block = hook(payload("claude", "prompt", prompt="where are invoices rounded?"))
    assert NOTES[0] in block and len(entries(block)) == 1
    for prompt in (
        "ok",
        "thanks, looks good",
        "run the tests",
        "commit this and rename the variable",
        "Make the button in the toolbar bigger, and use the bold font",
    ):
        assert told(prompt) == "", prompt


@pytest.mark.parametrize("subject", ["tide", "party", "seed", "county", "director", "suit", "fairy"])
def test_a_subject_is_not_taken_for_the_everyday_word_with_its_stem(home, subject):
    append(home, {"text": f"{subject} times are stored in UTC"}, {"text": "We tidied the updated files"})
    assert len(entries(told(f"show the {subject} times in the local zone"))) == 1
    assert told("keep tidying") == ""


def test_a_memory_of_many_files_is_not_told_for_a_word_in_their_paths(home):
    many = ["src/sluice/gate.py", *(f"src/other{number}.py" for number in range(5))]
    append(
        home,
        {"id": "broad", "text": "Lay the packages out anew", "paths": many},
        {"id": "narrow", "text": "Wait for the tide first", "paths": many[:5]},
        {"id": "saying", "text": "Grease the sluice before winter", "paths": many},
    )
    assert sorted(entries(told("why is the sluice gate slow?"))) == ["main#narrow", "main#saying"]
    assert "main#broad" in entries(told("why is src/sluice/gate.py slow?"))


def test_what_is_asked_for_is_not_gated(home):
    append(home, *({"text": text} for text in NOTES))
    assert NOTES[3] in run("context", "run the tests").stdout
    assert run("context", "run the tests", "--only-relevant").stdout == ""
    assert NOTES[0] in run("context", "--only-relevant", "invoices", "rounded").stdout


def test_five_entries_are_cut_to_fit_and_asking_again_brings_no_others(home):
    append(home, *({"text": f"Heron nesting rule {n}\n{'reeds and mud ' * 200}"} for n in range(12)))
    block = told("heron nesting", session="one")
    assert len(entries(block)) == 5 and len(block.encode()) < 2500
    for ref in entries(block):
        assert f"[more: lanemem show {ref}]" in block
    assert told("heron nesting", session="one") == ""


def test_what_another_agent_stored_before_the_session_is_no_news(home):
    append(home, *({"text": text, "agent": "api", "lane": "api"} for text in NOTES))
    assert hook(payload("claude", "prompt", prompt="ok")) == ""
    append(home, {"text": "The heron has moved", "agent": "api", "lane": "api"})
    assert hook(payload("claude", "prompt", prompt="thanks")) == ""
    assert "has moved" in hook(payload("claude", "prompt", prompt="where is the heron?"))


def test_a_receipt_is_recalled_and_never_injected():
    lane = ("--agent", "api", "--lane", "api")
    run("inbox", "post", "Lane api merged: 3 of 3 features pass", "--body", "Goal: round invoices", *lane)
    run("inbox", "post", "Invoices are now rounded half to even", *lane)
    run("inbox", "process")
    assert len(ask("recall", "round invoices")["hits"]) == 2
    for block in (told("round invoices"), run("context", "round invoices").stdout):
        assert "half to even" in block and "features pass" not in block
    assert "features pass" not in hook(payload("claude", "start"))


def lesson(name, text, **fields):
    fields["text"] = text
    entry = {"type": "lesson", "key": name, "agent": "main", "visibility": "team", "fields": fields}
    return {"op": "enter", "entries": [entry]}


def test_a_lesson_is_shown_where_it_applies_unless_it_is_in_the_constitution(home):
    append(
        home,
        lesson("backups", "Take a backup before each migration"),
        lesson("secrets", "Never print secrets", placement="constitution"),
        lesson("tabs", "Indent with tabs", placement="constitution"),
        lesson("tabs", "Indent with tabs", placement="compost"),
    )
    assert entries(hook(payload("claude", "start"))) == ["secrets"]
    assert entries(told("write the migration for orders")) == ["backups"]
    assert told("draw the heron") == ""


@pytest.mark.parametrize(
    ("notes", "unrelated", "related"),
    [
        (
            ["Die Rechnungen werden auf dem Server auf den Cent gerundet", "Du kannst nicht migrieren"],
            "Kannst du den Knopf in der Kopfzeile größer machen und auf die rechte Seite setzen?",
            "Wo wird die Rechnung gerundet?",
        ),
        (
            ["Счета округляются до копейки на сервере", "Мы выкатываем из ветки и никогда не в пятницу"],
            "Можешь сделать кнопку в шапке больше и не ставить её на левую сторону?",
            "Где округляется счет?",
        ),
        (
            ["Les factures sont arrondies au centime", "On ne peut pas migrer pendant la nuit"],
            "Tu peux agrandir le bouton et ne pas le mettre dans la barre?",
            "Où est arrondie la facture?",
        ),
        (
            [
                "我们的发票在服务器上四舍五入到分",
                "工作进程运行的时候不可以执行迁移",
                "测试数据库每天晚上重置一下",
            ],
            "我们可以把顶部的按钮改大一下，放在右边吗",
            "发票在哪里四舍五入？",
        ),
    ],
)
def test_other_languages_have_their_function_words_and_endings(home, notes, unrelated, related):
    append(home, *({"text": text} for text in notes))
    assert told(unrelated) == ""
    assert notes[0] in told(related) and notes[1] not in told(related)


@pytest.mark.parametrize(
    ("text", "query"),
    [
        ("Тестовую базу сбрасывают ночью", "тестовая база"),
        ("Die Migrationen laufen nur nachts", "Migration"),
        ("Die Migration läuft nur nachts", "Migrationen"),
        ("Las facturas se redondean al céntimo", "redondear"),
    ],
)
def test_recall_finds_another_form_of_a_word_until_it_is_forgotten(text, query):
    ref = ask("add", "decision", text)["ref"]
    assert [hit["ref"] for hit in ask("recall", query)["hits"]] == [ref]
    run("forget", ref, "--yes")
    assert ask("recall", query)["hits"] == [] and ask("doctor")["ok"]


@pytest.mark.parametrize(
    "prompt",
    [
        "<ide_opened_file>The user opened the file /x/notes.txt. It may not matter.</ide_opened_file>\n{}",
        "<ide_selection>one file for each user</ide_selection>{}<system-reminder>upload</system-reminder>",
        "# Context from my IDE setup:\n\n## Active file: upload.py\n\n## My request for Codex:\n{}",
    ],
)
def test_an_editors_words_are_not_the_prompt(home, prompt):
    append(home, {"text": "Each user may upload one file, see upload.py and notes.txt"}, {"text": NOTES[0]})
    assert hook(payload("claude", "prompt", prompt=prompt.format("thanks"))) == ""
    block = hook(payload("claude", "prompt", prompt=prompt.format("are invoices rounded?")))
    assert len(entries(block)) == 1 and NOTES[0] in block


def test_a_line_that_was_corrected_in_memory_md_is_not_injected(repository):
    run("init", "--workspace")
    for lines in (
        "- The shop runs on port 4100\n- Deploy with the blue script",
        "- The shop runs on port 5200",
    ):
        (repository / "MEMORY.md").write_text(f"# Memory\n\n{lines}\n")
        run("heartbeat")
    for block in (run("context").stdout, told("which port does the shop run on?"), told("blue script")):
        assert "4100" not in block and "blue" not in block
    assert "5200" in told("which port does the shop run on?")
    assert "MEMORY.md no longer says this" in run("recall", "4100").stdout


def test_a_full_inbox_is_told_once_by_its_newest(home):
    append(home, *({"op": "message", "title": f"job {number}"} for number in range(500)))
    block = hook(payload("claude", "prompt", prompt="ok"))
    assert "job 499" in block and "job 0\n" not in block and "Left out: 450 of unread messages" in block
    assert hook(payload("claude", "prompt", prompt="ok")) == ""


def test_an_excerpt_of_a_long_line_in_memory_md_is_not_taken_for_a_correction(repository):
    run("init", "--workspace")
    (repository / "MEMORY.md").write_text(f"# Memory\n\n- {'The tide turns. ' * 30}heron{' and back' * 30}\n")
    run("heartbeat")
    [hit] = ask("search", "heron")["hits"]
    assert hit["text"].endswith("...") and not hit["stale"]
