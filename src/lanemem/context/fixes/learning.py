"""From a failure to a pass: keeping the fix, and giving the fixes that were shown their due."""

from __future__ import annotations

import time

from lanemem import times
from lanemem.access.failures import Failures, changed_in_repository, ref_of_note
from lanemem.access.writer import Writer, ref_of
from lanemem.config import Settings
from lanemem.identity import MAIN
from lanemem.memory.kinds import ERROR_SOLUTION, LEARNED_FIX
from lanemem.memory.language import remedies, signatures
from lanemem.queue.envelope import Envelope

TYPE_CHECKING = False
if TYPE_CHECKING:
    from lanemem.access.failures import Action, Failure
    from lanemem.memory.hits import HitFields, SolvedError

# As in `memory.entries.trials`, which a hook that reads nothing does not import.
_SHOWN, _HELPED, _FAILED = "shown", "helped", "failed"


class Learner:
    """For one session, or for a lane's checks. `kept` has been entered."""

    def __init__(self, settings: Settings, kept: Failures, session: str) -> None:
        self._identity = settings.identity
        self._writer = Writer(settings)
        self._kept = kept
        self._session = session

    def failed(
        self, commands: list[str], key_lines: list[str], checkout: str | None, has_acted: bool = False
    ) -> Failure | None:
        """Note that commands have failed. `has_acted` says that there was work which no action shows."""
        key_lines = [line for line in key_lines if signatures.is_telling(line)]
        current = None
        for failure in self.ended_by(commands):
            if signatures.have_one_cause(failure["key_lines"], key_lines):
                self._recurred(failure, has_acted)
                current = failure
            elif key_lines and not failure["gone"]:
                failure["gone"] = time.time()
                self._judge(failure, self._not_in_vain(failure), _HELPED)
        if current is None and key_lines:
            current = self._kept.add(self._session, checkout, commands, key_lines)
        return current

    def ended_by(self, commands: list[str]) -> list[Failure]:
        """The failures that are over if these commands pass."""
        return [one for one in self._kept.unsolved(self._session) if set(one["commands"]) <= set(commands)]

    def passed(
        self, failure: Failure, commands: list[str], actions: list[Action], at: int | None = None
    ) -> None:
        """With no actions, it passed by chance. `at` is when the work was done, if that was not just now."""
        from lanemem.context.fixes import solutions

        failure["passed"] = time.time()
        solved = solutions.solved(failure["key_lines"], commands, actions)
        was_done = bool(solved["changed"] or solved["ran"])
        followed = self._followed(failure, solved) if was_done else []
        self._judge(failure, followed or self._not_in_vain(failure), _HELPED)
        if not was_done:
            return
        failure["solved"] = solved
        if failure["note"]:
            self._complete_note(failure, solved, at)
        elif not followed and not self._is_learned_already(failure):
            mended = solutions.causes_mended(failure["key_lines"], commands, actions)
            if mended:
                self._learn(failure, solved | {"key_lines": mended}, at)

    def showed(self, failure: Failure, fixes: list[HitFields]) -> None:
        for fix in fixes:
            if fix["ref"] in failure["trials"]:
                continue
            gist = remedies.gist(fix["solved_error"]) if "solved_error" in fix else []
            failure["trials"][fix["ref"]] = {"gist": gist, "result": _SHOWN, "was_in_vain": False}
            self._writer.append_lazily(self._trials(failure, [fix["ref"]], _SHOWN))

    def _recurred(self, failure: Failure, has_acted: bool) -> None:
        """A command is often run again only to see more, so that alone is no last word on a fix."""
        for action in self._kept.actions:
            if action["session"] == self._session and action["at"] > failure["recurred"]:
                has_acted = has_acted or action["after"] not in failure["typed"]
        for trial in failure["trials"].values():
            trial["was_in_vain"] = trial["was_in_vain"] or has_acted
        self._judge(failure, list(failure["trials"]), _FAILED)
        failure["recurred"] = time.time()
        failure["gone"] = None

    def _not_in_vain(self, failure: Failure) -> list[str]:
        return [ref for ref, trial in failure["trials"].items() if not trial["was_in_vain"]]

    def _followed(self, failure: Failure, solved: SolvedError) -> list[str]:
        """The fixes that were shown, and that say what has now been done."""
        gist = remedies.gist(solved)
        return [ref for ref, trial in failure["trials"].items() if remedies.are_alike(trial["gist"], gist)]

    def _is_learned_already(self, failure: Failure) -> bool:
        """A lane's hooks and its check see the same fix, and so do two commands that had the same error."""
        for other in self._kept.all:
            if other is failure or not other["solved"]:
                continue
            is_since = (other["passed"] or 0) > failure["began"]
            if is_since and signatures.have_one_cause(other["key_lines"], failure["key_lines"]):
                return True
        return False

    def _learn(self, failure: Failure, solved: SolvedError, at: int | None) -> None:
        envelope = self._writer.envelope(
            "add", at=at and times.to_iso(at), made_of=f"failure:{failure['id']}", **fields_of_fix(solved)
        )
        self._send(envelope)
        failure["learned"] = ref_of(envelope)

    def _complete_note(self, failure: Failure, solved: SolvedError, at: int | None) -> None:
        """A memory is never edited, so the note gives way to a copy that also has what was done."""
        note = dict(failure["note"] or {})
        note["replaces"] = [ref_of_note(failure)]
        del note["id"]
        note["paths"] = list(dict.fromkeys([*changed_in_repository(solved), *note.get("paths", ())]))
        note["solved_error"] = solved
        written = times.parse(note.pop("at"))
        envelope = Envelope(note, times.new_id(), max(at or times.now(), written + 1))
        self._send(envelope)
        failure["note"] = note | {"id": envelope.id}

    def _judge(self, failure: Failure, refs: list[str], result: str) -> None:
        changed = [ref for ref in refs if failure["trials"][ref]["result"] != result]
        if changed:
            self._send(self._trials(failure, changed, result))
        for ref in changed:
            failure["trials"][ref]["result"] = result

    def _trials(self, failure: Failure, refs: list[str], result: str) -> Envelope:
        me = self._identity
        author = {"agent": me.agent, "user": me.user, "app": me.app}
        fields = {"failure": failure["id"], "result": result}
        entries = [{"type": "trial", "key": ref, **author, "fields": fields} for ref in refs]
        return self._writer.envelope("enter", agent=MAIN, entries=entries)

    def _send(self, envelope: Envelope) -> None:
        self._writer.append(envelope)
        self._writer.leave_to_forwarder()


def fields_of_fix(solved: SolvedError) -> dict[str, object]:
    """Of the memory that a learned fix is."""
    from lanemem.memory.format import fixes

    return {
        "kind": ERROR_SOLUTION,
        "text": fixes.learned_text(solved),
        "tags": [LEARNED_FIX],
        "paths": changed_in_repository(solved) or None,
        # It tells what was done once. That stays true when the files change, or are not yet merged.
        "code_marks": {},
        "solved_error": solved,
    }
