"""A call of an agent's tool: whether it failed, and which lines of its output say why."""

import re

from lanemem.redaction import redact

_FIRST_LINES = 15
_LAST_LINES = 30
_ERRORS_AT_EACH_END = 25
# How far a line reaches around a sign of an error, at most.
_BYTES_BEFORE = 200
_BYTES_AFTER = 300
_MOST_PLACES = 200
_ERROR_SIGNS = (
    b"error|err!|exception|fail|fatal|panic|not found|no such|denied|refused|cannot|can't|could not"
    b"|unable to|undefined|timed out|segmentation fault|invalid"
).split(b"|")
# Stricter than the signs: only such a line is ever recorded.
_SURE_FAILURE = (
    r"^(?:E +)?(?:FAILED |panic: |npm (?:ERR!|error)|make.{0,6}: \*\*\*|"
    r"[\w.]{0,80}(?:Error|Exception)(?: \[\w+\])?: )"
    r"|(?:^|: | - )(?:error|ERROR|fatal)(?:\[\w+\]| TS\d+)?: "
    r"|: (?:command not found|not found|No such file or directory|Permission denied)$"
)
# What these print is a file, or memory, however much it looks like an error.
_READERS = frozenset(
    """cat sed rg grep egrep head tail less awk diff nl cut sort uniq wc jq find ls cd pwd echo true false tee
    lanemem""".split()
)
_READING_GIT = frozenset("diff show log grep blame status".split())
_WRAPPERS = frozenset("sudo env time uv uvx poetry pipx run".split())
_HAVE_VERBS = frozenset(
    "git make npm pnpm yarn npx cargo go docker pip python python3 mvn gradle kubectl".split()
)


class ToolCall:
    """In one shape for all clients."""

    def __init__(self, name: str) -> None:
        self.name = name
        # Empty unless the tool is a shell.
        self.command = ""
        # The file that it was aimed at.
        self.path = ""
        # Without what may be a file's contents.
        self.output = ""
        # None where the client does not say.
        self.failed: bool | None = None
        # A verb and a path for each file that it changed.
        self.edits: list[tuple[str, str]] = []


class Failure:
    """`lines` are those by which a fix might be found. `cause` is None unless the tool surely failed."""

    def __init__(self, call: ToolCall) -> None:
        self.lines: list[str] = []
        self.cause: str | None = None
        # The tool or its programs. Arguments may be a file's contents, a private note or a password.
        self.action = call.name
        if _may_have_failed(call):
            self._examine(call)

    def _examine(self, call: ToolCall) -> None:
        programs = _programs(call.command)
        acting = [program for program in programs if not _only_reads(program)]
        if acting:
            self.action = ", ".join(dict.fromkeys(acting[:3]))
        elif programs and not call.failed:
            return
        output = _without_colours(call.output)
        errors = _error_lines(output)
        if call.failed is False and not errors:
            return
        ends = _first_and_last_lines(output)
        self.lines = ends + [line for line in errors if line not in ends]
        sure_error = _last_sure_error(errors)
        if not programs and call.failed:
            self.cause = _cause_for_tool(self.lines, sure_error)
        elif acting and (call.failed or sure_error):
            self.cause = _cause_for_command(programs, ends, sure_error)


def _may_have_failed(call: ToolCall) -> bool:
    if "lanemem_" in call.name:
        return False
    # A pipe or a list of commands hides the exit code of the one that matters.
    return call.failed is not False or not set("|;\n").isdisjoint(call.command)


def _cause_for_tool(lines: list[str], sure_error: str | None) -> str:
    if sure_error:
        return sure_error
    return lines[0] if lines else ""


def _cause_for_command(programs: list[str], ends: list[str], sure_error: str | None) -> str:
    prints_text = any(program.split()[0] in ("cat", "lanemem") for program in programs)
    if sure_error and not prints_text:
        return sure_error
    if ends and ends[0].startswith("Exit code "):
        return ends[0]
    return ""


def _programs(command: str) -> list[str]:
    """The program of each part of a shell command, with its verb if it has such."""
    # Quoted text, redirections and here-documents become `_`.
    bare = re.sub(r"'[^']*'|\"[^\"]*\"|\d?>&\d|(?s:<<.*)", " _ ", command[:4000])
    programs = []
    for part in re.split(r"[|;&\n()]+", bare):
        words = [word for word in part.split() if _may_name_program(word)]
        if not words:
            continue
        name = words[0].rpartition("/")[2]
        if name in _HAVE_VERBS and len(words) > 1 and re.fullmatch(r"[a-z][\w.:-]{0,24}", words[1]):
            programs.append(f"{name} {words[1]}")
        elif re.fullmatch(r"[\w.+-]{1,40}", name):
            programs.append(name)
    return programs


def _may_name_program(word: str) -> bool:
    return not ("=" in word or word in _WRAPPERS or word.startswith("-") or word == "_")


def _only_reads(program: str) -> bool:
    name, _, verb = program.partition(" ")
    return name in _READERS or (name == "git" and verb in _READING_GIT)


def _without_colours(output: str) -> str:
    if "\x1b" not in output:  # Compiling a pattern is much of a hook's time.
        return output
    return re.sub(r"\x1b\[[0-9;]*[A-Za-z]", "", output)


def _first_and_last_lines(output: str) -> list[str]:
    if len(output) > 12_000:
        output = f"{output[:4000]}\n{output[-8000:]}"
    lines = []
    for line in redact(output).splitlines():
        if line.strip():
            lines.append(line.strip()[:500])
    del lines[_FIRST_LINES:-_LAST_LINES]
    return lines


def _last_sure_error(errors: list[str]) -> str | None:
    for line in reversed(errors):
        if re.search(_SURE_FAILURE, line):
            return line
    return None


def _error_lines(output: str) -> list[str]:
    """The lines that read like an error, masked. If there are many, the first and last of them."""
    data = output.encode(errors="replace")
    lowered = data.lower()
    places: set[int] = set()
    for sign in _ERROR_SIGNS:
        places |= _places(lowered, sign)
    found = []
    end = 0
    for place in sorted(places):
        if place >= end:
            start, end = _line_around(data, place)
            found.append(data[start:end].strip())
    lines = list(dict.fromkeys(found))
    del lines[_ERRORS_AT_EACH_END:-_ERRORS_AT_EACH_END]
    return [redact(line.decode(errors="ignore")) for line in lines]


def _line_around(data: bytes, place: int) -> tuple[int, int]:
    earliest = max(place - _BYTES_BEFORE, 0)
    start = max(data.rfind(b"\n", earliest, place) + 1, earliest)
    end = data.find(b"\n", place)
    if end < 0:
        end = len(data)
    return start, min(end, place + _BYTES_AFTER)


def _places(data: bytes, sign: bytes) -> set[int]:
    """Found from both ends, since the middle of a long output matters least."""
    places: set[int] = set()
    first = data.find(sign)
    last = len(data)
    while len(places) < _MOST_PLACES and 0 <= first < last:
        last = data.rfind(sign, 0, last)
        places |= {first, last}
        first = data.find(sign, first + 1)
    return places
