"""Running the user's git hooks, and telling a hook that refuses the work from one that cannot run."""

from __future__ import annotations

import json
import os
import re
from contextlib import AbstractAsyncContextManager, nullcontext, suppress
from pathlib import Path

from lanemem import files
from lanemem.git.commands import GitError
from lanemem.git.repository import read_if_there
from lanemem.git.worktree import Worktree
from lanemem.system import faults, processes

MESSAGE_HOOKS = ("commit-msg", "prepare-commit-msg")
# As git and the shells report a program or a script that is not there.
_CANNOT_START = re.compile(
    r"(?m)^.*(?:cannot (?:run|exec|spawn)|: (?:command )?not found$|bad interpreter|\benv: .*: No such file"
    r"|: \.: [Cc]an(?:not|'t) open ).*"
)
# A hook's own tools say these too, of the work.
_MAY_LACK_SOMETHING = re.compile(
    r"(?im)^.*(?:not found|no such file|no module named|cannot find (?:module|package)|not installed"
    r"|permission denied|could not determine executable|could not resolve host|connection refused"
    r"|no space left|cannot open|can't open).*"
)


class HookRefusal(GitError):
    def __init__(self, error: GitError, hook: str, code: int) -> None:
        super().__init__(f"The {hook} hook refused it. {error}", code, error.said)
        self.hook = hook

    @property
    def failure_to_start(self) -> str | None:
        """The line that names a program which it could not start."""
        if found := _CANNOT_START.search(self.said):
            return found[0]
        if self.code in (-1, 126, 127):
            return self.said.rpartition("\n")[2] or "it is silent"
        return None

    @property
    def lacks(self) -> set[str]:
        """The lines that may name something missing from the machine."""
        return set(_MAY_LACK_SOMETHING.findall(self.said))


class BrokenHook(faults.MachineFault):
    def __init__(self, refusal: HookRefusal) -> None:
        super().__init__(
            f"the {refusal.hook} hook cannot run in a worktree. Install what it needs, or bring that in with "
            f"--setup or .worktreeinclude. It says: {refusal.said[-1000:]}"
        )


async def run_git(tree: Worktree, *arguments: str) -> None:
    """Git does not say which hook stopped it, but its trace does."""
    trace = tree.private / "trace"
    files.remove(trace)
    try:
        async with _turn(tree):
            await tree.git_with_hooks.with_variables({"GIT_TRACE2_EVENT": str(trace)})(*arguments)
    except GitError as error:
        if failed := _failed_hook(read_if_there(trace)):
            raise HookRefusal(error, *failed) from None
        if faults.is_told_by(str(error)):
            raise faults.MachineFault(str(error)) from None
        raise


def _turn(tree: Worktree) -> AbstractAsyncContextManager[object]:
    """lint-staged keeps its backup in the stash, which all worktrees share. Two at once swap their work."""
    if (tree.folder / tree.repository.hooks_folder / "pre-commit").exists():
        return tree.repository.hook_turn
    return nullcontext()


async def commit(tree: Worktree, message: str) -> bool:
    """Commit what is staged. Return whether any hook ran.

    No agent can change the message, so a hook that dislikes it does not hold the work up.
    """
    command = ("commit", "--quiet", "--allow-empty", "--cleanup=whitespace")
    # commitlint, for one, wants the subject in lower case.
    in_lower_case = re.sub(r"(?<=: )\w+", lambda word: word[0].lower(), message, count=1)
    for wording in dict.fromkeys((message, in_lower_case)):
        try:
            await run_git(tree, *command, "-m", wording)
            return b'"hook_name"' in read_if_there(tree.private / "trace")
        except HookRefusal as refusal:
            if refusal.hook not in MESSAGE_HOOKS:
                raise
            for line in wording.splitlines():  # It may quote the message, whatever errors that speaks of.
                refusal.said = refusal.said.replace(line, "")
            if refusal.failure_to_start or _lacks_a_tool(refusal):
                raise BrokenHook(refusal) from None
            hook = refusal.hook
    await tree.git(*command, "-m", message)
    tree.note(passed_over(hook))
    return True


def passed_over(hook: str) -> str:
    return f"The {hook} hook did not accept lanemem's commit message, and was passed over."


def _lacks_a_tool(refusal: HookRefusal) -> bool:
    """Of a message, a hook says "not found" too, as in "ticket not found"."""
    return any("not found" not in line.lower() or "path" in line.lower() for line in refusal.lacks)


async def refusal_of_nothing(tree: Worktree) -> HookRefusal | None:
    """Run the pre-commit hook with nothing staged. The empty message keeps git from committing."""
    try:
        await run_git(tree, "commit", "--quiet", "--allow-empty", "-m", "")
    except HookRefusal as refusal:
        return refusal
    except GitError:
        pass
    return None


def post_checkout_of(tree: Worktree) -> Path | None:
    hook = tree.folder / tree.repository.hooks_folder / "post-checkout"
    if hook.is_file() and os.access(hook, os.X_OK):
        return hook
    return None


async def run_post_checkout(tree: Worktree) -> None:
    """As `git worktree add` would. People use this hook to fill a new worktree."""
    hook = post_checkout_of(tree)
    commit = await tree.head()
    if hook is None:
        return
    # By a shell, which like git runs a script that names no interpreter.
    command = ["/bin/sh", "-c", '"$0" "$@"', str(hook), "0" * len(commit), commit, "1"]
    log = tree.private / "post-checkout.log"
    finished = await processes.run_logged(command, tree.folder, tree.env, log, tree.git.timeout)
    if finished.code != 0:
        tree.note(f"The post-checkout hook {finished.ending}. {finished.tail[-300:]}".strip())


def _failed_hook(trace: bytes) -> tuple[str, int] | None:
    """The trace also has the events of each git that a hook runs, under a longer session id."""
    events = []
    for line in trace.splitlines():
        with suppress(ValueError):
            events.append(json.loads(line))
    own = [event for event in events if event.get("sid") == events[0].get("sid")]
    hooks = {event["child_id"]: event["hook_name"] for event in own if "hook_name" in event}
    for event in reversed(own):
        if event["event"] == "child_exit" and event["code"] != 0 and event["child_id"] in hooks:
            return hooks[event["child_id"]], event["code"]
    return None
