"""What the page can do with `--control`, and the command that does the same."""

from __future__ import annotations

import shlex
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from lanemem.api.project import Project
from lanemem.errors import UsageError
from lanemem.identity import MAIN
from lanemem.text import PLACEHOLDER
from lanemem.views import steering


class Form(dict[str, str]):
    def __missing__(self, name: str) -> str:
        raise UsageError(f"the form has no field {name}. Load the page again.")


@dataclass(frozen=True)
class Action:
    button: str
    # It returns what to tell the person.
    do: Callable[[Project, Form], str]
    # A word in braces is a field of the form. One that is empty is left out, with the option before it.
    command: str
    # The label of the text that the person types, if there is one.
    prompt: str | None = None
    # What undoes work asks first.
    question: str | None = None
    # Offered once the action has been refused.
    force: str | None = None

    def as_command(self, fields: Mapping[str, str], identity: Mapping[str, str]) -> str:
        given = {"text": PLACEHOLDER, **fields}
        words = ["lanemem"]
        for word in self.command.split():
            if not word.startswith("{"):
                words.append(word)
            elif value := given.get(word.strip("{}")):
                words.append(value)
            else:
                words.pop()
        if identity["agent"] != MAIN:
            words += ["--agent", identity["agent"]]
        for key in ("user", "app"):
            if key in identity:
                words += [f"--{key}", identity[key]]
        return shlex.join(words)


def _taken_up(is_live: bool) -> str:
    return "The run takes it up." if is_live else "Resume the run to go on with it."


def _answer(project: Project, form: Form) -> str:
    done = project.run(form["run"]).answer(form["lane"], form["text"], feature=form.get("feature") or None)
    return f"Answered {form['lane']}. {_taken_up(done['live'])}"


def _unblock(project: Project, form: Form) -> str:
    done = project.run(form["run"]).answer(form["lane"], feature=form.get("feature") or None)
    return f"Unblocked {form['lane']}. {_taken_up(done['live'])}"


def _tell(project: Project, form: Form) -> str:
    project.run(form["run"]).tell(form["lane"], form["text"])
    return f"Sent to {form['lane']}."


def _reopen(project: Project, form: Form) -> str:
    done = project.run(form["run"]).reopen(form["lane"], form["text"])
    return f"Sent {form['lane']} back with your feedback. {_taken_up(done['live'])}"


def _drop(project: Project, form: Form) -> str:
    done = project.run(form["run"]).drop(form["lane"], force=bool(form.get("force")))
    return steering.dropped(done)


def _stop(project: Project, form: Form) -> str:
    project.run(form["run"]).stop(lane=form.get("lane") or None)
    return f"Stopped {form.get('lane') or 'the run'}. Its work so far is kept."


def _resume(project: Project, form: Form) -> str:
    no_limit = form.get("limits") or None
    project.resume(form["run"], lane=form.get("lane") or None, budget=no_limit, until=no_limit)
    return f"Resumed {form.get('lane') or 'the run'}. A run that this page starts ends with `lanemem serve`."


def _acknowledge(project: Project, form: Form) -> str:
    project.inbox.ack(form["id"])
    return "Acknowledged."


def _verify(project: Project, form: Form) -> str:
    project.memory.verify(form["ref"])
    return "Verified, so it counts as fresh again."


def _replace(project: Project, form: Form) -> str:
    new = project.memory.detailed.correct(form["ref"], form["text"])
    return f"Replaced by {new['ref']}. Agents get that one from now on."


def _share(project: Project, form: Form) -> str:
    [shared] = project.data.share(form["ref"])
    return f"It is in {shared['file']}. Commit that file to share it."


_ANSWER = "lane answer {lane} {text} --feature {feature} --run {run}"
ACTIONS = {
    "answer": Action("Answer", _answer, _ANSWER, prompt="Your answer"),
    "hint": Action("Unblock with a hint", _answer, _ANSWER, prompt="Your hint"),
    "unblock": Action("Unblock", _unblock, "lane unblock {lane} --feature {feature} --run {run}"),
    "tell": Action("Tell", _tell, "lane tell {lane} {text} --run {run}", prompt="Your message"),
    "reopen": Action(
        "Reopen",
        _reopen,
        "lane reopen {lane} {text} --run {run}",
        prompt="Your feedback",
        question="Its work no longer counts as passed, and its agent tries again with your feedback.",
    ),
    "drop": Action(
        "Drop",
        _drop,
        "lane drop {lane} --run {run}",
        question="A new commit takes the lane's work out of the run's branch. The work is kept on a branch.",
        force="Drop it even if the check fails without it",
    ),
    "stop": Action(
        "Stop",
        _stop,
        "stop {run} --lane {lane}",
        question="Attempts that are under way are cut off. Their files are kept, and you can resume.",
    ),
    "resume": Action("Resume", _resume, "resume {run} --lane {lane} --budget {limits} --until {limits}"),
    "acknowledge": Action("Acknowledge", _acknowledge, "inbox ack {id}"),
    "verify": Action("Verify", _verify, "verify {ref}"),
    "replace": Action(
        "Replace",
        _replace,
        "add {kind} {text} --replaces {ref}",
        prompt="What is true instead",
        question="Agents get your text in place of this memory. The old text stays in its history.",
    ),
    "share": Action("Share", _share, "share {ref}"),
}
