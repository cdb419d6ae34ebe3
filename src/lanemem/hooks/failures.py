"""Telling whether a tool failed, and which lines of its output say why."""

import re

from lanemem.hooks.payload import ToolCall
from lanemem.redaction import redact

_FIRST_LINES, _LAST_LINES, _ERRORS_AT_EACH_END = 15, 30, 25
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


class Failure:
    """`lines` are those by which a fix might be found. `cause` is None unless the tool surely failed."""

    def __init__(self, tool: ToolCall) -> None:
        self.lines: list[str] = []
        self.cause: str | None = None
        self.action = tool.name
        # A pipe or a list of commands hides the exit code of the one that matters.
        if "lanemem_" in tool.name or (tool.failed is False and not any(s in tool.command for s in "|;\n")):
            return
        programs = _programs(tool.command)
        acting = [program for program in programs if not _only_reads(program)]
        # Arguments may be a file's contents, a private note or a password.
        self.action = ", ".join(dict.fromkeys(acting[:3])) or tool.name
        output = re.sub(r"\x1b\[[0-9;]*[A-Za-z]", "", tool.output) if "\x1b" in tool.output else tool.output
        errors = [redact(line) for line in _error_lines(output)]
        if (programs and not acting and not tool.failed) or (tool.failed is False and not errors):
            return
        ends = redact(output if len(output) <= 12_000 else f"{output[:4000]}\n{output[-8000:]}").splitlines()
        ends = [line.strip()[:500] for line in ends if line.strip()]
        del ends[_FIRST_LINES:-_LAST_LINES]
        self.lines = ends + [line for line in errors if line not in ends]
        sure = [line for line in errors if re.search(_SURE_FAILURE, line)]
        if not programs and tool.failed:
            self.cause = (sure or self.lines or [""])[-1 if sure else 0]
        elif acting and (tool.failed or sure):
            prints_text = any(program.split()[0] in ("cat", "lanemem") for program in programs)
            exit_code = [line for line in ends[:1] if line.startswith("Exit code ")]
            self.cause = (exit_code + sure * (not prints_text) or [""])[-1]


def _programs(command: str) -> list[str]:
    """The program of each part of a shell command, with its verb if it has such."""
    bare = re.sub(r"'[^']*'|\"[^\"]*\"|\d?>&\d|(?s:<<.*)", " _ ", command[:4000])
    found = []
    for part in re.split(r"[|;&\n()]+", bare):
        words = [w for w in part.split() if "=" not in w and w not in _WRAPPERS and w[0] != "-" and w != "_"]
        if words and re.fullmatch(r"[\w.+-]{1,40}", name := words[0].rpartition("/")[2]):
            has_verb = name in _HAVE_VERBS and words[1:] and re.fullmatch(r"[a-z][\w.:-]{0,24}", words[1])
            found.append(f"{name} {words[1]}" if has_verb else name)
    return found


def _only_reads(program: str) -> bool:
    name, _, verb = program.partition(" ")
    return name in _READERS or (name == "git" and verb in _READING_GIT)


def _error_lines(output: str) -> list[str]:
    """The lines that read like an error, the first and last of them if there are many."""
    data = output.encode(errors="replace")
    found: dict[bytes, None] = {}
    lowered, end = data.lower(), 0
    for place in sorted(place for sign in _ERROR_SIGNS for place in _places(lowered, sign)):
        if place >= end:
            start, end = data.rfind(b"\n", max(place - 200, 0), place) + 1, data.find(b"\n", place)
            end = min(len(data) if end < 0 else end, place + 300)
            found[data[start or max(place - 200, 0) : end].strip()] = None
    lines = [line.decode(errors="ignore") for line in found]
    del lines[_ERRORS_AT_EACH_END:-_ERRORS_AT_EACH_END]
    return lines


def _places(data: bytes, sign: bytes) -> set[int]:
    places: set[int] = set()
    first, last = -1, len(data)
    while len(places) < 200 and 0 <= (first := data.find(sign, first + 1)) < last:
        last = data.rfind(sign, 0, last)
        places |= {first, last}
    return places
