"""Finding the fixes in a session that is over, by the rules that hooks apply as it happens.

The files have changed since, so only the transcript can say what was done.
"""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, NamedTuple

from lanemem.context.fixes import changes, solutions
from lanemem.context.tool_calls import FAILED, PASSED, Edit, Result, ToolCall
from lanemem.memory.hits import SolvedError
from lanemem.memory.language import signatures

if TYPE_CHECKING:
    from lanemem.access.failures import Action

# After so many more actions, a pass says nothing of which was the fix.
_MOST_ACTIONS = 60
# Each call is compared with those that are kept, and a command may never pass.
_MOST_FAILURES = 100


class _Failure(NamedTuple):
    # Fingerprints: of the commands that must pass, and of all that ran with them, as they were typed.
    commands: set[str]
    typed: set[str]
    key_lines: list[str]
    actions: list[Action]
    # Those since it last came.
    latest: list[Action]


class Replay:
    """`root` is the checkout in which the session worked. `checkout` tells which files git ignores."""

    def __init__(self, root: str, checkout: str) -> None:
        self._root = root.rstrip("/")
        self._here = checkout
        self._checkout = changes.Checkout(checkout, "", seconds_for_git=10)
        self._unsolved: list[_Failure] = []
        # Those that gave way to another error. They count once their command passes.
        self._gone: list[_Failure] = []

    def fixes_after(self, call: ToolCall) -> list[SolvedError]:
        """The fixes that this call proves."""
        if not (call.has_ended and (call.command or call.edits)):
            return []
        if not self._unsolved and not self._gone and not call.may_hide_failure and not call.failed:
            return []
        result = Result(call)
        self._note_actions(call, has_failed=result.status == FAILED)
        if result.status == FAILED and call.acting:
            self._failed(call, result.key_lines)
        if result.status == PASSED:
            return self._passed(call)
        return []

    def _note_actions(self, call: ToolCall, has_failed: bool) -> None:
        if not self._unsolved:
            return
        actions = [self._edited(edit) for edit in call.edits]
        for name in call.written:
            path = self._from_root(os.path.join(call.folder, name))
            actions.append(changes.of_file("", path, None, None, is_new=False))
        failing = {key for failure in self._unsolved for key in failure.commands}
        for step in call.mending(has_failed, failing, call.folder):
            if not step.has_script:
                actions.append(changes.of_command("", step.shown, step.typed_key()))
        for failure in self._unsolved:
            new = [action for action in actions if action["after"] not in failure.typed]
            failure.actions.extend(new)
            failure.latest.extend(new)
        self._unsolved = [failure for failure in self._unsolved if len(failure.actions) <= _MOST_ACTIONS]

    def _edited(self, edit: Edit) -> Action:
        """Of a file that git ignores, or that lies outside the checkout, only the name is kept."""
        path = self._from_root(edit.path)
        is_new = edit.verb == "Created"
        is_open = self._checkout.open_to_all([os.path.join(self._here, path)]) and "/.env" not in f"/{path}"
        if not is_open or edit.is_bare_value:
            return changes.of_file("", path, None, None, is_new)
        return changes.of_file("", path, edit.before, edit.after, is_new)

    def _from_root(self, path: str) -> str:
        return os.path.normpath(path.replace("\0", "")).removeprefix(f"{self._root}/")

    def _failed(self, call: ToolCall, key_lines: list[str]) -> None:
        key_lines = [line for line in key_lines if signatures.is_telling(line)]
        if not key_lines:
            return
        commands = {step.key(call.folder) for step in call.tested}
        has_recurred = False
        for failure in [one for one in self._unsolved if one.commands <= commands]:
            if signatures.have_one_cause(failure.key_lines, key_lines):
                failure.latest.clear()
                has_recurred = True
            else:
                self._unsolved.remove(failure)
                self._gone.append(failure)
        if not has_recurred:
            typed = {step.typed_key() for step in call.acting}
            self._unsolved.append(_Failure(commands, typed, key_lines, [], []))
        del self._unsolved[:-_MOST_FAILURES]
        del self._gone[:-_MOST_FAILURES]

    def _passed(self, call: ToolCall) -> list[SolvedError]:
        keys = {step.key(call.folder) for step in call.acting}
        ended = [failure for failure in self._gone + self._unsolved if failure.commands <= keys]
        self._gone = [failure for failure in self._gone if not failure.commands <= keys]
        self._unsolved = [failure for failure in self._unsolved if not failure.commands <= keys]
        fixes = []
        for failure in ended:
            passed = [step.shown for step in call.acting if step.key(call.folder) in failure.commands]
            mended = solutions.causes_mended(failure.key_lines, passed, failure.actions)
            if mended and solutions.was_anything_done(failure.latest):
                fixes.append(solutions.solved(mended, passed, failure.actions))
        return fixes
