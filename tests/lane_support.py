"""Helpers for whole runs."""

import psutil

from support import ask, git

WRITE = 'echo done > "$LANEMEM_FEATURE"'
CLAIM = """sed -i.bak 's/"passes": false/"passes": true/' "$LANEMEM_FEATURES" """


def lane(name, *checks, after=()):
    """A lane with a feature for each check."""
    features = ", ".join(
        f"{{ description = 'Do {name} {n}', check = '{c}' }}" for n, c in enumerate(checks, 1)
    )
    head = f"[[lane]]\nname = '{name}'\ngoal = 'Goal of {name}'\n"
    return f"{head}after = {list(after)}\nfeatures = [{features}]\n"


def merged_files(report):
    return set(git(".", "ls-tree", "-r", "--name-only", report["branch"]).splitlines()) - {"README"}


def statuses(report):
    return {lane["name"]: lane["status"] for lane in report["lanes"]}


def inbox():
    return {m["lane"]: f"{m['title']}\n{m['body']}" for m in ask("inbox", "list")["messages"]}


def is_alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
