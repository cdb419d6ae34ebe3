"""A call of the agent's tool, put together from its updates, and whether a lane may make it."""

from __future__ import annotations

import os
import re
from collections.abc import Container

from acp import schema

from lanemem.clients import wiring
from lanemem.context.tool_calls import Edit, ToolCall, command_of, member, text_in
from lanemem.text import well_formed, without_blocks

Update = schema.ToolCallStart | schema.ToolCallProgress | schema.ToolCallUpdate

_CHANGING = {"edit": "Edited", "delete": "Deleted", "move": "Edited"}


class Tool:
    """Each update gives only the fields that have changed."""

    def __init__(self, tool_call_id: str) -> None:
        self.is_logged = False
        self.was_refused = False
        self._fields = schema.ToolCallUpdate(tool_call_id=tool_call_id)
        # Some agents show the change when they ask, and only a receipt at the end.
        self._diffs: list[schema.FileEditToolCallContent] = []

    def update(self, update: Update) -> None:
        for name in schema.ToolCallUpdate.model_fields:
            if (value := getattr(update, name)) is not None:
                setattr(self._fields, name, value)
        diffs = [part for part in update.content or () if isinstance(part, schema.FileEditToolCallContent)]
        self._diffs = diffs or self._diffs

    @property
    def kind(self) -> str:
        return self._fields.kind or "other"

    @property
    def title(self) -> str:
        return self._command() or well_formed(self._fields.title or self.kind)

    @property
    def has_started(self) -> bool:
        return self._fields.status == "in_progress" or self.has_ended

    @property
    def has_ended(self) -> bool:
        return self._fields.status in ("completed", "failed")

    def refusal(self, allowed_kinds: Container[str], worktree: str) -> str | None:
        """Why the call is not permitted, if it is not."""
        if self._is_lanemems():
            return None
        if self.kind not in allowed_kinds:
            return f"lanes.acp_allow does not list the kind {self.kind}"
        if self.kind in _CHANGING:
            for path in self._paths():
                if os.path.commonpath([os.path.realpath(path), worktree]) != worktree:
                    return "it is outside the worktree"
        return None

    def as_call(self) -> ToolCall:
        """In the shape that hooks give."""
        call = ToolCall("lanemem_tool" if self._is_lanemems() else self._fields.name or self.kind)
        call.failed = self._fields.status == "failed"
        if self.kind == "execute":
            call.command = self._command()
            call.folder = os.path.abspath(text_in(self._fields.raw_input, "cwd", "workdir").replace("\0", ""))
            call.output = self._output()
            code = member(self._fields.raw_output, "exit_code", "exitCode", "exit")
            if code is None:
                code = member(member(self._fields.raw_output, "metadata"), "exit")
            if isinstance(code, int):
                call.failed = code != 0
            elif not call.failed:  # Gemini CLI calls a command completed whatever its exit code.
                call.failed = None
        elif call.failed:  # After its first sentence, such an error may quote a file.
            call.output = re.split(r"\n|\. ", self._output().strip()[:300])[0]
        elif self.kind in _CHANGING:
            call.edits = self._edits()
        return call

    def _is_lanemems(self) -> bool:
        """The protocol does not say whose tool it is, but agents put the server's name into the tool's."""
        if self.kind != "other":
            return False
        fields = self._fields
        # A title may go on with the arguments, in which any word can stand.
        title = re.split(r"(?<=\w)[({]|: *[{\"]", fields.title or "")[0]
        names = f"{fields.name} {fields.tool_call_id} {title}".lower()
        return wiring.SERVER in re.split(r"[^a-z]+", names)

    def _command(self) -> str:
        if self.kind != "execute":
            return ""
        given = member(self._fields.raw_input, "command", "cmd")
        if isinstance(given, list):
            command = command_of(given)
        else:
            command = text_in(self._fields.raw_input, "command", "cmd")
        return (command or well_formed(self._fields.title or "").strip("`")).replace("\0", "")

    def _output(self) -> str:
        texts = []
        for part in self._fields.content or ():
            if isinstance(part, schema.ContentToolCallContent) and part.content.type == "text":
                texts.append(well_formed(part.content.text))
        raw = self._fields.raw_output
        if not texts and isinstance(raw, str):
            texts = [well_formed(raw)]
        elif not texts:
            texts = [text_in(raw, "aggregated_output", "output", "stdout"), text_in(raw, "stderr", "error")]
        unfenced = re.sub(r"(?m)^```\w*$", "", "\n".join(texts))
        return without_blocks(unfenced).strip()

    def _paths(self) -> list[str]:
        paths = [diff.path for diff in self._diffs]
        paths += [location.path for location in self._fields.locations or ()]
        paths.append(text_in(self._fields.raw_input, "file_path", "filePath", "path"))
        return [well_formed(path).replace("\0", "") for path in dict.fromkeys(paths) if path]

    def _edits(self) -> list[Edit]:
        if not self._diffs:
            return [Edit(_CHANGING[self.kind], path) for path in self._paths()]
        edits = []
        for diff in self._diffs:
            before, after = well_formed(diff.old_text or ""), well_formed(diff.new_text)
            verb = _CHANGING[self.kind] if before else "Created"
            # Some agents give the whole file, and others the piece that they replaced.
            edits.append(Edit(verb, well_formed(diff.path), before, after, is_part=bool(before)))
        return edits
