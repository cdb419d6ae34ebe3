"""A call of an agent's tool: what it changed, whether it failed, and which lines of its output say why.

Hooks, the Agent Client Protocol and transcripts each report calls in their own words. All make this of them.
"""

from __future__ import annotations

from functools import cached_property

from lanemem.redaction import redact
from lanemem.text import well_formed

TYPE_CHECKING = False
if TYPE_CHECKING:
    from lanemem.context.shell_commands import Step
    from lanemem.memory.language.error_lines import Output

FAILED = "failed"
PASSED = "passed"

_MOST_EDITED_FILES = 50
_SURE_COMPLAINTS = ("not found", "No such file or directory", "Permission denied")
# What passes through these is still the end of the output, where a failure would show.
_KEEP_THE_END = ("tail", "tee", "cat")


class Edit:
    """A change that a tool made to one file."""

    def __init__(
        self, verb: str, path: str, before: str = "", after: str = "", is_part: bool = False
    ) -> None:
        self.verb = verb
        self.path = path
        # The file's content, or the lines that were changed. With `is_part`, any piece of it.
        self.before = before
        self.after = after
        self.is_part = is_part

    @property
    def is_bare_value(self) -> bool:
        """Whether one word gave way to another. Without its line, nothing would show that it is a secret."""
        return self.is_part and len(self.before.split()) < 2 and len(self.after.split()) < 2


def edits_of_editor(verb: str, path: str, given: object, original: str) -> list[Edit]:
    """Of a tool that is `given` a file's content, or pieces to replace. `original` is empty if unknown."""
    if member(given, "content") is not None:
        return [Edit(verb, path, original, text_in(given, "content"))]
    pieces = member(given, "edits")
    if not pieces or not isinstance(pieces, list):
        pieces = [given]
    parts = []
    content = original
    is_whole = True
    for piece in pieces:
        old, new = text_in(piece, "old_string"), text_in(piece, "new_string", "new_source")
        parts.append(Edit(verb, path, old, new, is_part=True))
        if old and old in content:
            content = content.replace(old, new, -1 if member(piece, "replace_all") else 1)
        else:
            is_whole = False
    if is_whole:
        return [Edit(verb, path, original, content)]
    return parts


def sides_of_diff(diff: str) -> tuple[str, str]:
    """The lines of a diff's hunks as they were before, and as they are after."""
    lines = diff.split("\n")
    before = [line[1:] for line in lines if line.startswith((" ", "-"))]
    after = [line[1:] for line in lines if line.startswith((" ", "+"))]
    return "\n".join(before), "\n".join(after)


def command_of(arguments: list[object]) -> str:
    """As it would be typed. Clients wrap most commands as in `bash -lc COMMAND`."""
    import shlex  # No hook is given a list.

    words = [well_formed(str(word)) for word in arguments]
    if len(words) == 3 and words[0].endswith("sh") and words[1] in ("-c", "-lc", "-ec"):
        return words[2]
    return shlex.join(words)


def member(fields: object, *names: str) -> object:
    """The first of these that a JSON object has. Clients differ in what they call a thing."""
    if isinstance(fields, dict):
        for name in names:
            if fields.get(name) is not None:
                return fields[name]
    return None


def text_in(fields: object, *names: str) -> str:
    """A member of another type reads as a missing one."""
    value = member(fields, *names)
    return well_formed(value) if isinstance(value, str) else ""


class ToolCall:
    """In one shape for all clients."""

    def __init__(self, name: str) -> None:
        self.name = name
        # Empty unless the tool is a shell.
        self.command = ""
        # Where the client's shell stands.
        self.folder = ""
        # The file that it was aimed at.
        self.path = ""
        # Without what may be a file's contents.
        self.output = ""
        # None where the client does not say.
        self.failed: bool | None = None
        # False if it was interrupted, or goes on in the background.
        self.has_ended = True
        self.edits: list[Edit] = []

    @cached_property
    def steps(self) -> list[Step]:
        if not self.command:
            return []
        from lanemem.context import shell_commands  # An edit does without it.

        return shell_commands.steps(self.command)

    @cached_property
    def acting(self) -> list[Step]:
        """The steps that do more than read."""
        return [step for step in self.steps if not step.only_reads]

    @cached_property
    def tested(self) -> list[Step]:
        """The steps that the call is about, as against those that prepare for them."""
        steps = [step for step in self.acting if not step.sets_up and not step.edited_files]
        return steps or self.acting[-1:]

    def mending(self, has_failed: bool, failing: set[str], folder: str) -> list[Step]:
        """The steps that may have mended something. `failing` has the keys of commands that have failed."""
        if has_failed:
            return [step for step in self.acting if step.may_mend and step not in self.tested]
        # With other variables, or started in another way, a command is its own fix.
        return [step for step in self.acting if step.may_mend or step.key(folder) in failing]

    @property
    def written(self) -> list[str]:
        """The files that its steps write to, as they were typed. Some of them may be no file."""
        names = []
        for step in self.steps:
            is_log = step.follows_pipe and self.acting  # Such as `tee` after a test.
            if not is_log:
                names += step.edited_files
        return names

    @property
    def edited_files(self) -> dict[str, str]:
        """The first files that it changed, each with its verb."""
        verbs: dict[str, str] = {}
        for edit in self.edits:
            if len(verbs) < _MOST_EDITED_FILES:
                verbs.setdefault(edit.path, edit.verb)
        return verbs

    @property
    def may_hide_failure(self) -> bool:
        """A pipe or a list of commands hides the exit code of the one that matters."""
        return self.failed is None or not set("|;\n").isdisjoint(self.command)


class Result:
    """What came of a call."""

    def __init__(self, call: ToolCall) -> None:
        # FAILED, PASSED, or None if that cannot be told.
        self.status: str | None = None
        # These are masked. `lines`, by which a fix might be found, begin with the key lines.
        self.key_lines: list[str] = []
        self.lines: list[str] = []
        # What a capture says of the failure. None unless the tool surely failed.
        self.cause: str | None = None
        self._call = call
        if "lanemem_" in call.name or not call.has_ended:
            return
        if call.failed:
            self._read_failure()
        elif call.may_hide_failure:
            self._read_unsure()
        else:
            self.status = PASSED

    @property
    def action(self) -> str:
        """The tool or its programs. Arguments may be a file's contents, a private note or a password."""
        programs = [step.program for step in self._call.acting if step.program]
        return ", ".join(dict.fromkeys(programs[:3])) or self._call.name

    @cached_property
    def output(self) -> Output:
        from lanemem.memory.language.error_lines import Output

        return Output(self._call.output, self._call.folder)

    @property
    def _prints_text(self) -> bool:
        """Whether some of the output is a file or a log of commits, which may quote any error."""
        return any(
            step.prints_text and not step.follows_pipe and not step.edited_files for step in self._call.steps
        )

    def _read_failure(self) -> None:
        call, output = self._call, self.output
        self.status = FAILED
        self._keep(output.key_lines if self._prints_text else output.causes_of_failure())
        if not call.command:
            self.cause = redact(output.first_error or "".join(output.lines()[:1]))
        elif call.acting:
            first_line = call.output[:40].partition("\n")[0]
            self.cause = self._sure_error() or (first_line if first_line.startswith("Exit code ") else "")

    def _read_unsure(self) -> None:
        """With no exit code to go by, the output has to tell."""
        if not (self._call.acting or any(step.fails for step in self._call.steps)):
            return
        output = self.output
        is_quoted = self._prints_text and not output.reports_failure
        if output.reports_success:
            self.status = PASSED
        elif output.reports_failure or (output.key_lines and not is_quoted):
            self.status = FAILED
            self._keep([line for line in output.key_lines if line not in self._call.command])
            self.cause = self._sure_error() or None
        elif not output.key_lines:
            if self._shows_its_end():
                self.status = PASSED
            if not is_quoted and (self._call.failed is None or output.has_signs()):
                self._keep([])

    def _shows_its_end(self) -> bool:
        call = self._call
        if call.command.rstrip().endswith("&") or any(step.writes for step in call.acting):
            return False
        if "/dev/null" in call.command:
            return False
        for step in call.steps:
            is_whole = step.name == "head" and call.output.count("\n") < 9
            if step.follows_pipe and step.only_reads and step.name not in _KEEP_THE_END and not is_whole:
                return False
        return True

    def _keep(self, key_lines: list[str]) -> None:
        self.key_lines = [redact(line) for line in key_lines]
        others = [line for line in self.output.lines() if line not in self._call.command]
        self.lines = self.key_lines + redact("\n".join(others)).splitlines()

    def _sure_error(self) -> str:
        output = self.output
        is_sure = output.is_plain or output.first_error.endswith(_SURE_COMPLAINTS)
        return redact(output.first_error) if is_sure and not self._prints_text else ""
