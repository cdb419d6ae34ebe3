import pytest

from lanemem import LanememError
from lanemem.runs.plans.goals import read_goals
from support import ROOT

TASKS = """\
---
description: "Tasks for the pond monitor"
tags:
  - pond
---
# Tasks

**Input**: the design notes

- [x] T001 Make the project
- [ ] T002 Read the water level

## Notes
- Keep commits small

```sh
make test
- [ ] not a task
```

| Task | Owner |
|---|---|
| T002 | Zoë |
"""

# These read the same in a text file and in a Markdown file.
LISTS = [
    (TASKS, ["T002 Read the water level"]),
    ("- [ ] A\n- [x] B\n- [X] C\n- [-] D\n- [✓] E\n- [ x ] F\n- [>] G\n- [] H\n-[ ] I", ["A", "H", "I"]),
    ("☐ A\n☑ B\n☒ C\n✅ D\n✔️ E\n- ⬜ F\n[ ] G\n[x] H", ["A", "F", "G"]),
    ("- A ✅\n- B (done)\n- C\n- D ✅ 2026-03-01", ["C"]),
    ("- [ ] Show a ✅", ["Show a ✅"]),
    ("- A\n- [x] B\n- C", ["A", "C"]),
    ("- [ ] A\n- [x] B\n+ C", ["A", "C"]),
    ("## UI\n- [x] A\n- B\n## API\n- C\n## Notes\n- D", ["B", "C"]),
    ("- ~~A~~\n- [ ] ~~B~~ (too dear)\n~~- [ ] C~~\n- <del>D</del>\n- **~~E~~**\n- [ ] F", ["F"]),
    ("- ~~A long\n  one~~\n- ~~B~~ not needed\n- ~~C~~\n  its detail\n- D", ["D"]),
    ("- Use ~~MySQL~~ Postgres\n- Move ~/a to ~/b", ["Use ~~MySQL~~ Postgres", "Move ~/a to ~/b"]),
    ("- A\n<!-- - B -->\n<!--\n- C\n\n- D\n-->\n- <!-- E -->\n- F <!-- id: 6 -->", ["A", "F"]),
    ("- A <!--\n- B\n-->\n- C", ["A", "C"]),
    ("- Strip `<!-- x -->`\n- Escape <!-- too\n<!-- - C -->", ["Strip `<!-- x -->`", "Escape <!-- too"]),
    ("- Keep *a* _b_ <b>c</b> `d` \\* &amp;", ["Keep *a* _b_ <b>c</b> `d` \\* &amp;"]),
    ("- [P] A\n- [x](http://x.test) B\n- []byte C", ["[P] A", "[x](http://x.test) B", "[]byte C"]),
    ("Some words, which go\non for two lines.\n\n- A\n- B\n\nThat is all.", ["A", "B"]),
    ("Tonight\n=======\n\n- A\n\nTomorrow\n--------\n- B\n\n* * *\n", ["A", "B"]),
    ("**Front**\n- A\n**Back**\n- B\nThen:\n- C", ["A", "B", "C"]),
    ("+++\ntitle = 'x'\n+++\n- A", ["A"]),
    ("---\n- A\n---\n- B", ["A", "B"]),
    ("## To do\n- A\n## Done\n### March\n- B\n## Deferred\n- C\n## Notes\n- D", ["A"]),
    ("## Now\n- [ ] A\n## Won't do\n- [ ] B\n## Notes\n- [ ] C", ["A", "C"]),
    ("Done:\n- A\n\nNow for tonight.\n\n- B", ["B"]),
    ("# Notes\n- A", ["A"]),
    ("- [Work](#work)\n\n## Work\n- A", ["A"]),
    ("<details>\n<summary>More</summary>\n- [ ] A\n</details>", ["A"]),
    ("- A\n  - one\n  - ~~two~~\n- B", ["A\n- one", "B"]),
    ("1. A\n  - one\n2. B\n\t- two", ["A\n- one", "B\n- two"]),
    ("- [ ] A\n  - [x] one\n  - [ ] two", ["A\n- [ ] two"]),
    ("- [x] A\n  - a remark\n  - [ ] B", ["B"]),
    ("- [-] A\n  - [ ] B\n- ~~C~~\n  - [ ] D\n- [ ] E", ["E"]),
    ("- Back\n  - [ ] A\n  - [x] B\n- Front\n  - [x] C\n- Notes\n  - D", ["A"]),
    ("Back\n  - [ ] A\n  - [ ] B", ["A", "B"]),
    ("- A\n\n  More on it.\n- B goes\non here", ["A\nMore on it.", "B goes\non here"]),
    ("- A\n  ```py\n  # - x\n  if a:\n      b\n  ```\n- B", ["A\n```py\n# - x\nif a:\n    b\n```", "B"]),
    ("- A\n  > It crashes\n- B", ["A\n> It crashes", "B"]),
    ("> - [ ] A\n> - [x] B", ["A"]),
    ("> She wrote\n> - this\n\n- A", ["A"]),
    ("For example:\n\n    - [ ] sample\n\n- [ ] A", ["A"]),
    ("    - A\n    - B", ["A", "B"]),
    ("Tonight:\n    - A\n    - B", ["A", "B"]),
    ("-\u00a0[\u00a0]\u00a0A\n\u00a0\u00a0one\n-\t[ ]\tB\n\ufeff- [ ] C\n- [ ]", ["A\none", "B", "C"]),
]


@pytest.fixture
def read(tmp_path):
    def read(source, name="goals.txt", encoding="utf-8"):
        (tmp_path / name).write_bytes(source.encode(encoding))
        return read_goals(tmp_path / name)

    return read


@pytest.mark.parametrize("name", ["goals.txt", "tasks.md"])
@pytest.mark.parametrize(("source", "goals"), LISTS)
def test_a_list_gives_its_open_items(read, source, goals, name):
    assert read(source, name) == goals


@pytest.mark.parametrize("bullet", "- * + 1. 12) (1) a) • ◦ ‣ ▪ ● – · \uf0b7".split())
def test_any_bullet(read, bullet):
    assert read(f"Tonight:\n{bullet} A\n{bullet}\tB") == ["A", "B"]
    assert read(f"{bullet} [x] A\n{bullet} [ ] B") == ["B"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_a_list_however_it_was_saved(read, encoding, newline):
    assert read(TASKS.replace("\n", newline), encoding=encoding) == ["T002 Read the water level"]


def test_prose_in_a_markdown_file_needs_no_full_stop(read):
    assert read("For the spring release\n\n- A\n\n#12 is related", "tasks.md") == ["A"]


@pytest.mark.parametrize(
    "goal",
    [
        "Match *.py and **/*.md in __init__",
        "*Really* fix it.",
        "<b>Bold</b> shows as text",
        "`ls` must sort",
        "Strip <!-- this --> from pages",
        "--verbose should log more",
        "-1 is a valid index",
        "1.5 seconds is too slow",
        "#12 fix login",
        "[api] Add paging",
        "[1] Add paging",
        '{"a": 1} should parse',
        "{name} is not filled in",
        '"Save" does nothing',
        "> must be escaped",
        "timeout = 30",
        "Split a | b",
        "Fix this:",
    ],
)
def test_a_plain_goal_keeps_its_text(read, goal):
    assert read(f"{goal}\n") == [goal]
    assert read(f"# tonight\n{goal}\nAnother\n\n{goal}\n") == [goal, "Another", goal]


@pytest.mark.parametrize(
    ("source", "goals"),
    [
        ("A\n  in detail\n  - one\nB\n---\n\tC", ["A\nin detail\n- one", "B", "C"]),
        ("A\n[x] B\n  its detail\n✓ C\n~~D~~\n<!--\nE\n-->\nF", ["A", "F"]),
        ("===\n===\nx = 1\n# why", ["x = 1"]),
        ("## Front\nA.\n## Back\nB.", ["A.", "B."]),
    ],
)
def test_one_goal_a_line(read, source, goals):
    assert read(source) == goals


@pytest.mark.parametrize(
    "source",
    [
        '["A", "B"]',
        '[\n  "A",\n  "B"\n]\n',
        '{"features": [{"description": "A"}]}',
        '// mine\n{\n  "goals": ["A",],\n}',
        '{"goal": "A"}\n{"goal": "B"}\n',
        '# exported\r\n{"goal": "A"}\r\n{"goal": "B',
        '{"features": [{"descr',
        "[{'goal': 'A'},\n {'goal': 'B'}]",
        '"A"\n"B"\n',
        '["A", 1]\n["B", 2]',
        'Exported today\n{"goal": "A"}\n{"goal": "B"}',
        pytest.param("[\n" * 100_000, id="nested"),
    ],
)
def test_json_is_refused(read, source):
    with pytest.raises(LanememError, match=r"is JSON.*checklist = "):
        read(source)


@pytest.mark.parametrize(
    "source",
    [(ROOT / "configs/plan.toml").read_text(), '[[lane]]\nname = a\ngoal = """\n- A\n"""', "a = 1\nb = 2"],
    ids=["example", "broken", "other"],
)
def test_toml_is_refused(read, source):
    with pytest.raises(LanememError, match=r"is TOML.*--plan"):
        read(source)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("Fix login\n- Add export", "line 1 .*goal or a remark"),
        ("- Add export\nFix login", "line 2 .*goal or a remark"),
        ("- add export\nfix login", "line 2 .*goal or a remark"),
        ("- [ ] A\n- [/] B", "line 2 .*neither open nor ticked"),
        ("- A\n- ~~Use MySQL~~ Use Postgres", "line 2 .*partly struck out"),
        ("- [x] A\n\n## More\n- B", "line 4 .*has no box"),
        ("- A\n  - [ ] one\n- B", "line 3 .*has no box"),
        ("- [ ] A\n\n> - [ ] B", "line 3 .*in a quote"),
        ("- A\n<!--\n- B", "line 2 begins a comment"),
        ("- A\n\n```\n- B", "line 3 .*code that does not end"),
        ('```json\n["A"]\n```', "line 1 .*code or a table"),
        ("| Task |\n|---|\n| A |", "line 1 .*code or a table"),
        ("All is done.\n\n- [x] A\n\n## Notes\n- B", "holds no goals"),
        ("# nothing\n", "holds no goals"),
        pytest.param("".join(f"{'  ' * n}- A\n" for n in range(99)), "nested too deeply", id="nested"),
    ],
)
def test_what_is_unclear_is_refused(read, source, message):
    with pytest.raises(LanememError, match=f"goals.txt.*{message}"):
        read(source)


def test_a_markdown_page_with_no_list_is_refused(read):
    with pytest.raises(LanememError, match=r"line 3 .*may be prose"):
        read("# Pond\n\nIt reads the water level.\n\n<!-- - A -->", "README.md")
    assert read("Tonight\n=======\nA\nB", "goals.md") == ["A", "B"]
