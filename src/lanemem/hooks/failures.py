"""Telling whether a tool failed, and which lines of its output say why."""

import re

from lanemem.hooks.payload import ToolCall
from lanemem.memory import signatures
from lanemem.redaction import redact

_FIRST_LINES, _LAST_LINES = 15, 30
# Stricter than the lines that are looked up: this decides whether a command is recorded as failed.
_SURE_FAILURE = (
    r"^(?:Traceback \(most|FAILED |panic: |npm (?:ERR!|error)|make.{0,6}: \*\*\*"
    r"|[\w.]{0,80}(?:Error|Exception): )"
    r"|(?:^|: )(?:error|ERROR|fatal)(?:\[\w+\]| TS\d+)?: |command not found|No such file or directory$"
)


class Failure:
    """`lines` are those by which a fix might be found. `cause` is None unless the tool surely failed."""

    def __init__(self, tool: ToolCall) -> None:
        self.lines: list[str] = []
        self.cause: str | None = None
        if not _may_have_failed(tool):
            return
        output = re.sub(r"\x1b\[[0-9;]*[A-Za-z]", "", tool.output) if "\x1b" in tool.output else tool.output
        errors = [redact(line) for line in signatures.error_lines(output)]
        if tool.failed is False and not errors:
            return
        ends = redact(output if len(output) <= 12_000 else f"{output[:4000]}\n{output[-8000:]}").splitlines()
        ends = [line.strip()[:500] for line in ends if line.strip()]
        del ends[_FIRST_LINES:-_LAST_LINES]
        self.lines = ends + [line for line in errors if line not in ends]
        sure = [line for line in errors if re.search(_SURE_FAILURE, line)]
        if tool.failed or sure:
            self.cause = (sure or errors or self.lines or [""])[-1]


def _may_have_failed(tool: ToolCall) -> bool:
    command = tool.command[:2000]
    # What lanemem prints is memory already, and has errors in it.
    if "lanemem_" in tool.name or (
        "lanemem " in command and re.search(r"(?:^|[\s;&|(/])lanemem [a-z]", command)
    ):
        return bool(tool.failed and command and not re.match(r"\S*lanemem ", command))
    # A pipe or a list of commands hides the exit code of the one that matters.
    return tool.failed is not False or any(sign in command for sign in "|;\n")
