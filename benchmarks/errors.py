"""Whether one agent's fix reaches the next that meets its error. All of it goes through `lanemem hook`.

The folder holds `causes.jsonl` and `quiet.jsonl`. An occurrence is an object with `command`, `output` and
`exit_code`. A cause has an `id`, a `fix`, the occurrence `first`, lists of occurrences `again` (the same
cause) and `other` (look-alikes), and `signatures` with the keys `pasted` and `described`. Each line of
`quiet.jsonl` is an occurrence that has nothing to do with any cause.
"""

import itertools
import json
import re
import subprocess
from collections import Counter

from benchmarks.common import LANEMEM, environment, scratch

# Each with the signature that it writes, and whether hooks see it fail and mend.
FIRST_AGENTS = {
    "Pasted the error line": ("pasted", True),
    "Described the error in its own words": ("described", True),
    "Said nothing": (None, True),
    "Pasted the error line, and had no hooks": ("pasted", False),
}
CLIENTS = ("claude", "codex", "gemini")


def shell_call(client, command, output, exit_code):
    """The payload's own fields, as that client sends them."""
    call = {"hook_event_name": "PostToolUse", "tool_name": "Bash", "tool_input": {"command": command}}
    if client == "codex":
        return call | {"turn_id": "turn", "tool_response": output}
    if client == "gemini":
        said = f"Output: {output}" + (f"\nExit Code: {exit_code}" if exit_code else "")
        own = {"hook_event_name": "AfterTool", "timestamp": "", "tool_name": "run_shell_command"}
        return call | own | {"tool_response": {"llmContent": said}}
    if exit_code:
        return call | {"hook_event_name": "PostToolUseFailure", "error": f"Exit code {exit_code}\n{output}"}
    return call | {"tool_response": {"stdout": output, "stderr": ""}}


class Project:
    """A repository and its home. Each cause's fix changes a file of its own, by which it is known."""

    def __init__(self, folder, client):
        self._folder = folder
        self._client = client
        self._env = environment(folder / ".git/lanemem")
        self._sessions = itertools.count()
        subprocess.run(["git", "init", "--quiet", folder], check=True)

    def solve(self, number, cause, signature, has_hooks):
        session, first = next(self._sessions), cause["first"]
        path = self._folder / f"mend{number}.py"
        if has_hooks:
            self._run("first", session, first)
            path.write_text(f"setting{number} = True\n")
            edit = {"file_path": str(path), "old_string": "False", "new_string": "True"}
            self._hook("first", session, hook_event_name="PostToolUse", tool_name="Edit", tool_input=edit)
            self._run("first", session, {"command": first["command"], "output": "", "exit_code": 0})
        if signature:
            note = f"{cause['signatures'][signature]} :: {cause['fix']} in {path.name}"
            self._lanemem("add", "error-solution", "--agent", "first", "--", note)

    def fixes_for(self, occurrence):
        """The numbers of the causes whose fixes a new session gets. News does not count."""
        said = self._run("second", next(self._sessions), occurrence)
        section = said.partition("## Recorded fixes")[2].partition("\n## ")[0]
        return {int(number) for number in re.findall(r"mend(\d+)\.py", section)}

    def _run(self, agent, session, occurrence):
        call = shell_call(self._client, occurrence["command"], occurrence["output"], occurrence["exit_code"])
        return self._hook(agent, session, **call)

    def _hook(self, agent, session, **fields):
        payload = json.dumps({"session_id": str(session), "cwd": str(self._folder), **fields})
        answer = json.loads(self._lanemem("hook", "--agent", agent, given=payload) or "{}")
        return answer.get("hookSpecificOutput", {}).get("additionalContext", "")

    def _lanemem(self, *arguments, given=""):
        done = subprocess.run(
            [LANEMEM, *arguments],
            input=given,
            env=self._env,
            cwd=self._folder,
            capture_output=True,
            text=True,
        )
        assert not done.returncode and not done.stderr, done
        return done.stdout


def measure(causes, quiet, client, signature, has_hooks):
    """How many occurrences of each kind there were, and how many of them count."""
    total, counted = Counter(), Counter()
    with scratch() as folder:
        project = Project(folder, client)
        for number, cause in enumerate(causes):
            project.solve(number, cause, signature, has_hooks)
        for number, cause in enumerate(causes):
            for occurrence in cause["again"]:
                found = project.fixes_for(occurrence)
                total.update(["right", "wrong"])
                counted.update(right=int(number in found), wrong=int(bool(found - {number})))
            for occurrence in cause["other"]:
                total["look-alike"] += 1
                counted["look-alike"] += number in project.fixes_for(occurrence)
        for occurrence in quiet:
            total["unrelated"] += 1
            counted["unrelated"] += bool(project.fixes_for(occurrence))
    return total, counted


def report(folder, client):
    causes, quiet = (
        [json.loads(line) for line in (folder / name).read_text().splitlines()]
        for name in ("causes.jsonl", "quiet.jsonl")
    )
    print(
        "| The first agent | Same cause met again: right fix | Another cause's fix | "
        "A look-alike error gets it | It speaks on unrelated output |\n|---|---|---|---|---|"
    )
    for name, behaviour in FIRST_AGENTS.items():
        total, counted = measure(causes, quiet, client, *behaviour)
        cells = [f"{counted[key] / total[key]:.0%} ({counted[key]} of {total[key]})" for key in total]
        print(f"| {name} | {' | '.join(cells)} |", flush=True)
