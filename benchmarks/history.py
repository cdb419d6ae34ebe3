"""Commit messages, replayed in time: what recall finds, and when the prompt hook speaks.

A question is a later commit that cites earlier ones. It is asked of only the memories that are older.
"""

import json
import random
import statistics
import subprocess
from collections import defaultdict

import lanemem
from benchmarks import baselines, common, data

# Model-written, as people type them between tasks.
REPLIES = """ok|thanks|yes|no|continue|go ahead|sounds good|looks good to me|thank you!|perfect
    |yes please|do it|try again|keep going|lgtm|hmm, not quite|why?|that works|no, the other one
    |great, carry on|what's next?|sure, why not|hold on|makes sense|never mind|are you sure?|ship it
    |option 2|that's not what I meant|brilliant, cheers|fair enough|as you prefer|go with the first
    |it still doesn't work|stop|can you explain?|whichever is easier|I'm back|nice one|same as before"""
CHORES = """run the tests|commit this|push it|fix the lint errors|format the code|show me the diff
    |update the changelog|open a pull request|rebase on main|undo that|write a commit message
    |bump the version|summarise what you did|clean up the temporary files|install the dependencies
    |run the build again|check git status|add a comment there|rename that variable
    |remove the debug output|squash the last two commits|make the tests pass
    |list the files in this folder|start the dev server|revert the last change|create a new branch
    |update the readme|fix the typo|add type hints|review my changes|resolve the merge conflicts
    |sort the imports|delete the unused code|what time is it?|tag the release|stash my work
    |rerun the failing test|wait for CI to finish|make this function shorter|print the log"""
# Written after the words of `language/everyday.py` were chosen, so they test the bar alone.
LATER_CHORES = """prettify everything under scripts|kick off the pipeline|can you run mypy
    |push to my fork|amend the last commit with these changes|see if it compiles
    |get rid of the trailing whitespace|is the working tree clean?|double check your work
    |give me a short recap|drop the TODO comments|put that in a separate commit
    |cherry-pick it onto the release branch|run only the quick tests|translate the comment to English
    |save your progress|benchmark it|show me the stack trace|pin the versions|kill the background process
    |move these helpers to their own file|add a licence header|reword the error message
    |run it with verbose output|mark the PR as ready|refresh the snapshots|what did you change?
    |wrap lines at 100 characters|address the review comments|spell check the docs"""
_FOREIGN_LINES = 100


def _listed(prompts):
    return [prompt.strip() for prompt in prompts.split("|")]


def _first_line(text):
    return text.partition("\n")[0]


def _append(home, memories):
    lines = ({"id": m["key"], "text": m["text"], "at": m["at"], "paths": m["paths"]} for m in memories)
    common.write_lines(home / "queue.jsonl", lines)


def _share(question, keys):
    return len(set(question["evidence"]) & set(keys)) / len(question["evidence"])


def _ask(project, plain, question, figures):
    whole = question["query"]
    one_file = random.Random(whole).sample(question["paths"], min(len(question["paths"]), 1))
    for name, query in (("the whole message", whole), ("its first line", _first_line(whole))):
        keys = [key for key, _ in baselines.raw_recall(plain, query, 15)]
        figures[f"R@15, {name}, BM25 with a stop list"].append(_share(question, keys))
        figures[f"R@15, {name}"].append(_share(question, [hit.id for hit in project.memory.recall(query)]))
        block = project.context(query, only_relevant=True)
        is_there = any(f"main#{key}" in block for key in question["evidence"])
        figures[f"The cited commit is in the block, {name}"].append(is_there)
        if block:
            figures["The block's size in KB, when there is one"].append(len(block.encode()) / 1000)
    keys = [hit.id for hit in project.memory.recall(whole, paths=one_file)]
    figures["R@15, the whole message and one of its files"].append(_share(question, keys))


def _hook_bytes(folder, home, prompt):
    payload = {
        "hook_event_name": "UserPromptSubmit",
        "session_id": "one",
        "cwd": str(folder),
        "prompt": prompt,
    }
    done = subprocess.run(
        [common.LANEMEM, "hook"],
        input=json.dumps(payload).encode(),
        env=common.environment(home),
        capture_output=True,
        check=True,
    )
    assert not done.stderr, done.stderr
    return len(done.stdout)


def _replay(collection, foreign_lines):
    figures = defaultdict(list)
    waiting = list(collection.memories)
    with common.scratch() as folder:
        home = folder / "home"
        home.mkdir()
        plain = baselines.words_only()
        with lanemem.Project(folder, home=home) as project:
            for question in [*sorted(collection.questions, key=lambda one: one["at"]), None]:
                older = [m for m in waiting if question is None or m["at"] < question["at"]]
                waiting = waiting[len(older) :]
                _append(home, older)
                baselines.add_words(plain, older)
                project.drain()
                if question:
                    _ask(project, plain, question, figures)
            unrelated = {
                "short replies": _listed(REPLIES),
                "chores": _listed(CHORES),
                "other chores": _listed(LATER_CHORES),
                "first lines of another project": foreign_lines,
            }
            for name, prompts in unrelated.items():
                for prompt in prompts:
                    figures[f"It speaks on {name}"].append(bool(project.context(prompt, only_relevant=True)))
        session = _listed(REPLIES)[:15] + _listed(CHORES)[:15]
        total = sum(_hook_bytes(folder, home, prompt) for prompt in session)
        figures["KB injected over 30 replies and chores"].append(total / 1000)
    return figures


def report(collections: list[data.Collection]):
    results = []
    for collection in collections:
        others = [m for other in collections if other is not collection for m in other.memories]
        drawn = random.Random(1).sample(others, min(len(others), _FOREIGN_LINES))
        results.append(_replay(collection, [_first_line(memory["text"]) for memory in drawn]))
    names = " | ".join(collection.name for collection in collections)
    print(f"| Commits | {names} | All |\n|---|{'---|' * (len(collections) + 1)}")
    for figure in results[0]:
        columns = [figures[figure] for figures in results]
        columns.append([value for column in columns for value in column])
        print(f"| {figure} | {' | '.join(f'{statistics.mean(column):.3f}' for column in columns)} |")
    print(flush=True)
