"""Which lines of an output are its errors, and which errors are one."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lanemem.context.tool_calls import Result, ToolCall
from lanemem.memory.language import signatures
from lanemem.memory.language.error_lines import Output

PYTEST = """\
tests/test_a.py E                          [100%]
_________________ test_a _________________
    def parse(text):
        '''Raises:
            ValueError: if the text is odd
        '''
>       return row["route"]
E       KeyError: 'route'
app/a.py:5: KeyError
FAILED tests/test_a.py::test_a - KeyError: 'ro...
========== 1 failed in 0.08s =========="""
CHAIN = """\
Traceback (most recent call last):
  File "a.py", line 1, in <module>
KeyError: 'TIDE_URL'

The above exception was the direct cause of the following exception:

Traceback (most recent call last):
  File "a.py", line 3, in <module>
    raise Unconfigured("no settings")
Unconfigured: no settings"""


@pytest.mark.parametrize(
    ("output", "expected"),
    [
        (PYTEST, ["KeyError: 'route'"]),
        (CHAIN, ["Unconfigured: no settings\nKeyError: 'TIDE_URL'"]),
        ('___ test_a ___\nFixture "cart" called directly.\n1 failed', ['Fixture "cart" called directly.']),
        (
            "A.java:4: error: cannot find symbol\n  List<A> a;\n  ^\n  symbol:   class List\n1 error",
            ["error: cannot find symbol\nsymbol: class List"],
        ),
        (
            "error[E0308]: mismatched types\n --> a.rs:2:9\n  |   ^^^ expected `u32`, found `i64`\n"
            "error: could not compile `a` due to 1 previous error",
            ["error[E0308]: mismatched types\nexpected `u32`, found `i64`"],
        ),
        (
            "a.c:(.text+0x7): undefined reference to `sqrt'\ncollect2: error: ld returned 1 exit status\n"
            "make: *** [Makefile:2: all] Error 1",
            ["undefined reference to `sqrt'"],
        ),
        (
            "a.cpp:1:17: error: ‘vector’ is not a member of ‘std’\na.cpp:1:24: error: expected ‘;’",
            ["error: ‘vector’ is not a member of ‘std’"],
        ),
        (
            "\x1b[96ma.ts\x1b[0m:8:17 - \x1b[91merror\x1b[0m TS2304: Cannot find name 'x'.",
            ["error TS2304: Cannot find name 'x'."],
        ),
        (
            "CMake Error at CMakeLists.txt:3 (add_library):\n  No SOURCES given\n  to target.\n  More.",
            ["CMake Error at CMakeLists.txt:3 (add_library): No SOURCES given to target."],
        ),
        ("npm error code E404\nnpm error\nnpm error 404 Not Found\nnpm error Try again", ["404 Not Found"]),
        ("  ● handles TypeError: x\n\n    Cannot find module 'zod'\n", ["Cannot find module 'zod'"]),
        ("a.py:2:12: F821 Undefined name `Decimal`\nFound 1 error.", ["F821 Undefined name `Decimal`"]),
        ("ci.sh: line 3: jq: command not found", ["jq: command not found"]),
        ("rm: cannot remove 'a': No such file or directory\nmake: [Makefile:2: all] Error 1 (ignored)", []),
        ("[main 1a2b3c4] Mend KeyError: 'route'\n1a2b3c4 error: mended", []),
        ("tests/test_a.py::test_it[KeyError: 'route'] PASSED\n✓ throws Error: bad input", []),
        ("errors: 0, failed: 0\na.c:1:1: warning: unknown pragma", []),
    ],
)
def test_key_lines(output, expected):
    assert Output(output).key_lines == expected


@pytest.mark.parametrize("error", ["KeyError: 'route'", "ci.sh: line 3: jq: command not found"])
def test_an_error_is_found_in_the_middle_of_a_megabyte(error):
    noise = "".join(f"'assets/error{n}.svg' -> 'stage/error{n}.svg'\n" for n in range(12_000))
    assert Output(f"{noise}{error}\n{noise}").key_lines == Output(error).key_lines != []


def test_an_error_with_no_label_is_told_from_a_listing_and_from_advice():
    noise = "".join(f"'assets/error{n}.svg' -> 'stage/error{n}.svg'\n" for n in range(100))
    error = "The following paths are ignored by one of your .gitignore files:"
    output = f"{noise}{error}\ndist\nhint: Use -f if you really want to add them.\n{noise}"
    assert Output(output).causes_of_failure() == [error]


@pytest.mark.parametrize(
    ("first", "second", "is_same"),
    [
        ("error[E0277]: `A` doesn't implement `Debug`", "error[E0277]: `B` doesn't implement `Debug`", True),
        ("error[E0277]: `A` doesn't implement `Debug`", "error[E0277]: `A` doesn't implement `Eq`", False),
        ("error TS18046: 'e' is of type 'unknown'.", "error TS18046: 'error' is of type 'unknown'.", True),
        ("./build.sh: Permission denied", "scripts/test.sh: Permission denied", True),
        (
            "TypeError: Can't instantiate abstract class Ferry with abstract method close",
            "TypeError: Can't instantiate abstract class Barge with abstract method close",
            True,
        ),
        (
            "TypeError: Ferry.fare() takes 0 positional arguments but 1 was given",
            "TypeError: Barge.load() takes 0 positional arguments but 1 was given",
            True,
        ),
        (
            "ValidationError: for User\nemail Field required [type=missing, input_value={'name': 'a'}]",
            "ValidationError: for User\nemail Field required [type=missing, input_value={}]",
            True,
        ),
        ("OSError: no '/a/shop/dev.toml'", "OSError: no '/b/web/dev.toml'", True),
        ("OSError: no '/a/shop/dev.toml'", "OSError: no '/a/shop/test.toml'", False),
        ("ValueError: bad date '2024-03-01'", "ValueError: bad date '2023-11-19'", True),
        ("ValueError: bad date '2024-03-01'", "ValueError: bad date ''", False),
        ("TypeError: <A object at 0x7f00aa> took 3s", "TypeError: <A object at 0x55e4c4> took 12s", True),
        ("error[E0382]: borrow of moved value: `rows`", "error[E0382]: borrow of moved value: `items`", True),
        ("KeyError: 'DATABASE_URL'", "KeyError: 'TEST_DATABASE_URL'", False),
        ("error: no match for ‘operator+’", "error: no match for ‘operator==’", False),
        ("Error: connect ECONNREFUSED ::1:5432", "Error: connect ECONNREFUSED ::1:6379", False),
        ("3:14 error Unexpected console statement", "7:2 error Unexpected console statement", True),
        ("jq: command not found", "jq: not found", True),
        ("TypeError: rows.map is not a function", "TypeError: reply.items.map is not a function", True),
        (
            "error: cannot find symbol\nsymbol: class List",
            "error: cannot find symbol\nsymbol: class Map",
            False,
        ),
        ("error: cannot find symbol\nsymbol: class List", "error: cannot find symbol", True),
    ],
)
def test_which_key_lines_are_of_one_cause(first, second, is_same):
    assert signatures.is_same(first, second) == is_same


@pytest.mark.parametrize(
    ("signature", "line", "fits"),
    [
        ("undefined reference to `vtable for Ferry'", "undefined reference to `vtable for Barge'", True),
        ("undefined reference to `vtable for Ferry'", "undefined reference to `sqrt'", False),
        ("make: No rule to make target 'all'", "make: *** No rule to make target 'all'.  Stop.", True),
        ("make: No rule to make target 'all'", "make: No rule to make target 'a.c', needed by 'all'", False),
    ],
)
def test_a_signature_fits_only_a_line_about_the_same_thing(signature, line, fits):
    assert bool(signatures.fit(signature, [line])) == fits


PIECES = [
    *PYTEST.splitlines(),
    *"|&;()<>'\"\\$=:/ \n\0é",
    "<<E",
    "E  ",
    "cd ",
    "sed -i ",
    "bash -c ",
    "npm error",
]
PIECES += ["Caused by:", "● ", "___", "CMake Error", "2>&1", "python ", "-m ", "git ", "1", "a.py", "''"]
soup = st.lists(st.sampled_from(PIECES), max_size=30).map("".join)


@given(soup, soup, st.sampled_from([True, False, None]))
def test_any_command_and_output_can_be_read(command, output, failed):
    call = ToolCall("Bash")
    call.command, call.output, call.failed = command, output, failed
    result = Result(call)
    assert result.action and result.lines[: len(result.key_lines)] == result.key_lines
    for step in call.steps:
        assert step.key("/") and step.typed_key() and isinstance(step.edited_files, list)
        assert {step.sets_up, step.may_mend, step.has_script} <= {True, False}
    for line in result.key_lines:
        assert signatures.is_same(line, line) and signatures.fit(command, result.lines) >= 0
