"""Watching a session's tool calls for a command that fails, what is then done, and the same one passing."""

from __future__ import annotations

import os
from functools import cached_property

from lanemem.access.failures import Failures, ref_of_note
from lanemem.config import Settings
from lanemem.context.captures import Capturer
from lanemem.context.tool_calls import FAILED, PASSED, Result, ToolCall

TYPE_CHECKING = False
if TYPE_CHECKING:
    from lanemem.access.failures import Action, Failure
    from lanemem.context.fixes.changes import Checkout
    from lanemem.context.fixes.learning import Learner
    from lanemem.context.fixes.lookup import Fixes
    from lanemem.context.shell_commands import Step
    from lanemem.memory.format.block import Block

_MOST_EDITS = 20


class Watcher:
    """For one call of a tool. Without `seconds_for_git`, git gets the little time that a hook has."""

    def __init__(
        self, settings: Settings, call: ToolCall, result: Result, seconds_for_git: float | None = None
    ) -> None:
        self._seconds_for_git = seconds_for_git
        self._settings = settings
        self._call = call
        self._result = result
        self._kept = Failures(settings)
        # A sub-agent may mend what its parent saw fail.
        self._session = settings["session"].partition(" ")[0]
        self._root = settings.home.checkout() or "/"
        self._failure: Failure | None = None

    def fixes(self) -> Fixes:
        """What to ask for. The agent needs no telling what it has itself written about this very failure."""
        from lanemem.context.fixes.lookup import Fixes

        own_note = ref_of_note(self._failure) if self._failure else None
        return Fixes(self._result.lines, self._result.status == FAILED, own_note)

    def watch(self) -> None:
        if not self._settings["fixes.learn"] or not self._settings["hooks.capture_days"]:
            return
        if not (self._call.edits or self._call.command):
            return
        if not (self._result.key_lines or self._kept.exist()):
            return
        with self._kept:
            unsolved = self._kept.unsolved(self._session)
            if unsolved:
                self._kept.actions += self._actions(unsolved)
            if self._result.status == FAILED and self._call.tested:
                self._failed()
            elif self._result.status == PASSED and unsolved and self._call.acting:
                self._passed()

    def showed(self, block: Block) -> None:
        from lanemem.context.fixes.lookup import fixes_in

        fixes = fixes_in(block)
        if not fixes or self._failure is None:
            return
        with self._kept:
            for failure in self._kept.all:
                if failure["id"] == self._failure["id"]:
                    self._learner.showed(failure, fixes)

    @cached_property
    def _learner(self) -> Learner:
        from lanemem.context.fixes.learning import Learner

        return Learner(self._settings, self._kept, self._session)

    @cached_property
    def _checkout(self) -> Checkout:
        from lanemem.context.fixes.changes import Checkout

        return Checkout(self._root, self._session, self._seconds_for_git)

    @cached_property
    def _folder(self) -> str:
        """Where the steps ran. A client may report the folder that a `cd` has led to already."""
        from lanemem.context.shell_commands import unquoted

        folder = self._call.folder or self._root
        for step in self._call.steps:
            target = os.path.join(folder, os.path.expanduser(unquoted(step.words[-1])))
            if step.name == "cd" and os.path.isdir(target):
                folder = target
        return os.path.realpath(folder)

    def _keys(self, steps: list[Step]) -> list[str]:
        return [step.key(self._folder) for step in steps]

    def _failed(self) -> None:
        checkout = self._root if os.path.exists(f"{self._root}/.git") else None
        self._failure = self._learner.failed(self._keys(self._call.tested), self._result.key_lines, checkout)
        if self._failure:
            self._failure["typed"] = [step.typed_key() for step in self._call.acting]

    def _passed(self) -> None:
        for failure in self._learner.ended_by(self._keys(self._call.acting)):
            steps = [step for step in self._call.acting if step.key(self._folder) in failure["commands"]]
            # Such as `rm` of a file that is not there, in a script that goes on.
            harmless = self._result.output.key_lines
            failure["key_lines"] = [line for line in failure["key_lines"] if line not in harmless]
            actions = self._since(failure) if failure["key_lines"] else []
            self._learner.passed(failure, [step.shown for step in steps], actions)

    def _since(self, failure: Failure) -> list[Action]:
        """What was done about a failure. Nothing, if that was all before it last came."""
        from lanemem.context.fixes import solutions

        actions: list[Action] = []
        for action in self._kept.actions:
            if action["session"] != self._session or action["at"] < failure["began"]:
                continue
            # Once another error has taken its place, only more work on the same files is about it.
            is_later = failure["gone"] and action["at"] > failure["gone"]
            is_same_file = action["path"] and any(one["path"] == action["path"] for one in actions)
            if is_later and not is_same_file:
                continue
            if action["after"] not in failure["typed"]:
                actions.append(action)
        last = [action for action in actions if action["at"] > failure["recurred"]]
        if not solutions.was_anything_done(last):
            return []
        ignored = self._now_ignored(actions)
        return [action | {"diff": []} if action["path"] in ignored else action for action in actions]

    def _now_ignored(self, actions: list[Action]) -> set[str]:
        """An agent often writes a file first, and has git ignore it afterwards."""
        paths = {action["path"] for action in actions if action["path"] and action["diff"]}
        in_full = [os.path.join(self._root, path) for path in paths]
        open_to_all = self._checkout.open_to_all(in_full)
        return {path for path in paths if os.path.join(self._root, path) not in open_to_all}

    def _actions(self, unsolved: list[Failure]) -> list[Action]:
        name = Capturer(self._settings).shown_path
        actions = [self._checkout.edited(edit, name(edit.path)) for edit in self._call.edits[:_MOST_EDITS]]
        failing = {key for failure in unsolved for key in failure["commands"]}
        commands = self._call.mending(self._result.status == FAILED, failing, self._folder)
        for path in self._written(unsolved, has_run=bool(commands))[:_MOST_EDITS]:
            actions.append(self._checkout.written(path, name(path)))
        if commands:
            from lanemem.context.fixes import changes

            for step in commands:
                if not step.has_script:
                    actions.append(changes.of_command(self._session, step.shown, step.typed_key()))
        return actions

    def _written(self, unsolved: list[Failure], has_run: bool) -> list[str]:
        """The files that shell commands have changed."""
        paths = []
        for name in self._call.written:
            path = os.path.join(self._folder, os.path.expanduser(name))
            if os.path.isfile(path):
                paths.append(path)
        keys = set(self._keys(self._call.acting))
        # What the failing command itself writes, such as a report, mends nothing.
        is_retry = any(keys.intersection(failure["commands"]) for failure in unsolved)
        if has_run and not is_retry and self._result.status != FAILED:
            moments = [failure["recurred"] for failure in unsolved]
            moments += [action["at"] for action in self._kept.actions]
            paths += self._checkout.changed_since(max(moments))
        return list(dict.fromkeys(paths))
