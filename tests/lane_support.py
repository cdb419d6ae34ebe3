"""Helpers for whole runs."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import psutil

from support import ask, git, make_repository

WRITE = 'echo done > "$LANEMEM_FEATURE"'
SAVE_PROMPT = 'cat > "$OUT/$LANEMEM_FEATURE.md"'
CLAIM = """sed -i.bak 's/"passes": false/"passes": true/' "$LANEMEM_FEATURES" """
# The command line, as a script. For a run's limits, two hours pass at once when $OUT/later is made.
LEAPING = """import os, time, types
from lanemem.cli.main import main
from lanemem.lanes import pacing, run_context
from lanemem.runs import budget
def leaping(clock):
    return lambda: clock() + 7200 * os.path.exists(os.environ["OUT"] + "/later")
clocks = types.SimpleNamespace(time=leaping(time.time), monotonic=leaping(time.monotonic))
pacing.time = run_context.time = budget.time = clocks
main()"""


def lane(name, *checks, after=()):
    """A lane with a feature for each check."""
    features = ", ".join(
        f"{{ description = 'Do {name} {n}', check = '{c}' }}" for n, c in enumerate(checks, 1)
    )
    head = f"[[lane]]\nname = '{name}'\ngoal = 'Goal of {name}'\n"
    return f"{head}after = {list(after)}\nfeatures = [{features}]\n"


def prompt_of(tmp_path, feature):
    """The last that `SAVE_PROMPT` has saved."""
    return (tmp_path / f"{feature}.md").read_text()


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


def rows_of(run_id):
    return closing(sqlite3.connect(f".git/lanemem/runs/{run_id}/run.sqlite", isolation_level=None))


def as_the_first_release_kept_it(folder):
    """Turn a run's rows into JSON files, without the fields that have come since."""
    with closing(sqlite3.connect(folder / "run.sqlite")) as rows:

        def details(source, *parameters):
            return [json.loads(one) for (one,) in rows.execute(f"SELECT details FROM {source}", parameters)]

        record = details("run")[0] | {"version": 1, "lanes": details("plans ORDER BY position")}
        for key in ("number", "teardown", "folder", "tip", "launch", "overruled"):
            del record[key]
        (folder / "run.json").write_text(json.dumps(record))
        for name, content in rows.execute("SELECT * FROM checklists").fetchall():
            features = rows.execute("SELECT id, details FROM features WHERE lane = ?", (name,))
            fields = details("lanes WHERE lane = ?", name)[0] | {
                "version": 1,
                "checklist": content.decode("latin-1"),
                "features": {json.loads(key): json.loads(one) for key, one in features},
                "attempts": details("attempts WHERE lane = ? ORDER BY number", name),
            }
            (folder / "lanes" / name / "lane.json").write_text(json.dumps(fields))
    (folder / "run.sqlite").unlink()


ONCE = ("--max-attempts", 1)
ONE_AT_A_TIME = ("--max-parallel", 1)


def commit(files, message="More"):
    """Commit files to the checkout. One that begins with `#!` is executable."""
    for name, content in files.items():
        write(name, content)
    git(".", "add", "-A")
    git(".", "commit", "-qm", message, "--no-verify")


def write(name, content):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode())
    if content.startswith("#!"):
        path.chmod(0o755)


def merged(report, path):
    return git(".", "show", f"{report['branch']}:{path}")


def history(report):
    """Every path that a push of the run's branch would send."""
    objects = git(".", "rev-list", "--objects", report["branch"]).splitlines()
    return {line.partition(" ")[2] for line in objects}


def said(report):
    return "\n".join(note for lane in report["lanes"] for note in lane["notes"])


def first_time(then, later="true"):
    return f'if mkdir "$OUT/once" 2>/dev/null; then {then}; else {later}; fi'


def add_submodule(tmp_path):
    """Return the set-up that checks it out."""
    library = make_repository(tmp_path / "library", **{"lib.txt": "v1\n"})
    git(".", "-c", "protocol.file.allow=always", "submodule", "-q", "add", str(library), "vendor/lib")
    commit({})
    return "git -c protocol.file.allow=always submodule update --init -q"
