"""A week's use of lanemem in miniature, which runs every command that reports."""

import json
import subprocess
from pathlib import Path

from lane_support import WRITE, commit, lane
from learning_support import INCIDENTS, NAME, TEXT, cite
from support import LANEMEM, PATIENT_HOOKS, append, git, run

_AGENT = f"""case $LANEMEM_LANE in
    api) {WRITE}; lanemem add decision "Keys expire after a day"; lanemem lane pass --json > ../pass.json ;;
    ask) lanemem lane ask "Which port?" --json > ../ask.json ;;
    stuck) lanemem lane block "No disk" --json > ../block.json ;;
    *) test $LANEMEM_TASK = plan &&
        lanemem lane plan '[{{"description": "Plan it"}}]' --json > ../plan.json ;;
esac"""
# Its check fails until the fix is made, which it does at its second attempt.
_MENDING_AGENT = """echo "$$" >> $LANEMEM_LANE.txt
    if [ $LANEMEM_LANE != manual ] && grep -q 'last attempt failed'; then
        echo 'prefix = /opt/tide' > $LANEMEM_LANE.conf
    fi
    lanemem lane pass --summary 'Set the prefix.'"""
_CHECK = "grep -qs /opt/tide $LANEMEM_LANE.conf || { echo 'ImportError: libtide.so.4: not found'; exit 1; }"


class Tour:
    """Run it in a repository. `answers` then has each command's words with what it printed."""

    def __init__(self, scratch):
        self.answers, self.scratch = [], scratch
        self.home = Path(self.ask("home")["home"])

    def ask(self, command, *arguments, code=0, **options):
        printed = run(*command.split(), "--json", *arguments, code=code, **options).stdout
        values = list(map(json.loads, printed.splitlines()))
        self.answers += [(command, value) for value in values]
        return values[0]

    def fill(self):
        """Leave something of every kind in the home."""
        self._memories()
        self._main_session()
        self._learning()
        self._repository()
        self._fixes_and_steering()
        self._lanes()
        self._queue()

    def _memories(self):
        place = ("--workspace", "w1", "--chat", "c1", "--chat-name", "ops", "--thread", "t1")
        old = self.ask("add", "decision", "db.port is 5432", "--tags", "db", *place)["ref"]
        self.ask("add", "decision", "db.port is 6432", "--replaces", old, "--agent", "api", "--wait")
        self.ask("add", "error-solution", "KeyError: 'route' :: open the CSV as utf-8-sig", "--user", "ines")
        self.ask(
            "add", "diary", "部署前必须清空缓存目录, says Zoë", "--visibility", "private", "--app", "shop"
        )
        self.ask("forget", self.ask("add", "episode", "A heron that is to be forgotten")["ref"], "--yes")
        self.ask("capture", "README")
        self.ask("verify", old)
        self.ask("show", old)
        self.ask("recall", "db.port", "--explain")
        self.ask("search", "port")
        self.ask("timeline")

    def _main_session(self):
        self.ask("init", "--workspace")
        self.ask("inbox ack", self.ask("inbox post", "Read already")["id"])
        self.ask("inbox post", "Pond level", "--body", "Water rose", "--significant")
        self.ask("inbox wait")
        self.ask("inbox process")
        self.ask("cron add", "disk", "@yearly", "echo plenty")
        self.ask("cron run", "disk")
        self.ask("cron list")
        self.ask(
            "post done", self.ask("post claim", "forum", "The fair opens")["id"], "https://example.org/1"
        )
        self.ask("post claim", "forum", "The fair opens", code=1)
        self.ask("post release", self.ask("post claim", "chat", "The fair is over")["id"])
        self.ask("post list")
        self.ask("loop close", self.ask("loop open", "Oil the pump")["id"])
        self.ask("loop promote", self.ask("loop open", "question", "Is the pump insured?")["id"])
        self.ask(
            "loop touch",
            self.ask("loop open", "Paint the shed")["id"],
            "--due",
            "2020-01-01",
            "--note",
            "Red",
        )
        for command in ("loop list", "loop surface", "heartbeat", "render"):
            self.ask(command)
        self.ask("heartbeat done", "memory-upkeep")

    def _learning(self):
        for incidents in (INCIDENTS[:2], INCIDENTS[2:]):
            evidence = cite(*((self.ask("add", "episode", text)["ref"], text) for text in incidents))
            lesson = {
                "name": NAME,
                "text": TEXT,
                "topic": "payments",
                "procedure": True,
                "evidence": evidence,
            }
            edits = {
                "token": self.ask("wrap prepare")["token"],
                "state": "Mending retries",
                "lessons": [lesson],
            }
            self.ask("wrap status")
            self.ask("wrap save", "-", stdin=json.dumps(edits).encode())
        self.ask("outcome", "rework", "Add the refund endpoint", "--domain", "backend")
        self.ask("lesson feedback", NAME, "helpful")
        for command in (
            "wrap prepare",
            "wrap cancel",
            "wrap history",
            "wrap diff",
            "continuity",
            "topics",
            "graph",
        ):
            self.ask(command)
        self.ask("lesson suggest")
        self.ask("lesson place", NAME, "crystal")
        for command in ("lesson show", "skill approve"):
            self.ask(command, NAME)
        for command in ("lesson list", "lesson index", "skill list", "dream", "dream status"):
            self.ask(command)
        self.ask("recall", "any call that is retried")

    def _repository(self):
        """Its history, a decision record and a shared file."""
        commit({"tides.py": "HOURS = 24\n"}, "Cache the tide tables\n\nThe harbour allows ten requests.")
        git(".", "revert", "--no-edit", "HEAD")
        commit(
            {"docs/adr/1.md": "# 1. Chart datum\n\nHeights in tides.py are above it.\n", "check.sh": _CHECK}
        )
        self.ask("import", "--git")
        self.ask("import")
        self.ask("recall", "tide tables", "--path", "tides.py", "--explain")
        self.ask("share", self.ask("add", "decision", "Buoys are red", "--path", "check.sh")["ref"])
        commit({".agents/memory/flags.md": "Flags are lowered at sunset\n"})
        self.ask("recall", "flags and buoys")
        self.ask("context", "When are flags lowered?", "--only-relevant")

    def _fixes_and_steering(self):
        """The first lane's fix is learned, and reaches the others. Then the owner changes the run."""
        plan = self.scratch / "steered.toml"
        later = (lane(name, "sh check.sh", after=["first"]) for name in ("second", "manual"))
        plan.write_text("".join([lane("first", "sh check.sh"), *later]))
        report = self.ask("mega", "--plan", plan, "--command", _MENDING_AGENT, "--max-attempts", 2, code=1)
        self.ask("recall", "ImportError: libtide.so.4: not found")
        self.ask("show", self.ask("report")["met_again"][0]["fix"])
        Path(report["lanes"][2]["worktree"], "manual.conf").write_text("/opt/tide")
        self.ask("lane done", "manual")
        self.ask("lane drop", "second")
        self.ask("lane reopen", "first", "Keep the prefix in one place")
        self.ask("lane add", "notes", "Write the notes", "--check", "test -f notes.txt")
        for command in ("resume", "report", "timeline"):
            self.ask(command)

    def _lanes(self):
        plan = self.scratch / "plan.toml"
        idle = (lane(name, "false") for name in ("ask", "stuck"))
        plan.write_text("".join([lane("api", "test -f api-1"), *idle]))
        agent = _AGENT.replace("../", f"{self.scratch}/")
        self.ask(
            "mega", "Make a plan", "--features-checklist", "--command", agent, "--max-attempts", 1, code=1
        )
        self.ask("mega", "--plan", plan, "--command", agent, "--dry-run")
        self.ask("mega", "--plan", plan, "--command", agent, code=1)
        for name in ("pass", "ask", "block", "plan"):
            self.answers.append((f"lane {name}", json.loads((self.scratch / f"{name}.json").read_text())))
        for command in ("report", "runs", "credit", "inbox list", "context"):
            self.ask(command)
        self.ask("lane show", "api")
        self.ask("lane tell", "ask", "Hurry")
        self.ask("lane answer", "ask", "8080")
        self.ask("lane unblock", "stuck")
        self.ask("resume", code=1)
        self.ask("clean", code=None)

    def _queue(self):
        append(self.home, b"not JSON\n", {"text": "From a script", "agent": "ci", "id": "D1:3", "own": [1]})
        for command in ("drain", "status", "dead list", "reindex", "audit", "audit verify", "stats"):
            self.ask(command)

    def rest(self):
        """The commands that take something away, or that need a process beside them."""
        self.ask("doctor", code=None)
        self.ask("dead retry", "--all", code=1)
        self.ask("dead drop", "--all")
        self.ask("export", "--all")
        self.ask("prune", "--older-than", "90d", "--yes")
        self.ask("cron remove", "disk")
        self.ask("connect", "claude")
        self.ask("connect", "--check")
        self.ask("disconnect", "claude")
        self.ask("restore", self.ask("backup", self.scratch)["path"], "--force")
        self.ask("audit accept", "main")
        (self.scratch / "old.jsonl").write_text(run("export").stdout + '{"type": "later", "id": "x"}\n')
        self.ask("import", self.scratch / "old.jsonl")
        self.ask("import", "--git", "--dry-run")
        self.ask("import", "--git")
        self.ask("recall", "--path", "README")
        worth_it = self.ask("add", "decision", "Tides are in metres")["ref"]
        self.ask("share")
        self.ask("share", worth_it)
        self.ask("add", "workflow", "I read tides in feet", "--global")
        self.ask("recall", "tides")
        self.ask("stress", "--writers", 2, "--kills", 1)
        self.ask("demo", env=PATIENT_HOOKS)
        with subprocess.Popen([LANEMEM, "serve", "--json"], stdout=subprocess.PIPE) as server:
            self.answers.append(("serve", json.loads(server.stdout.readline())))
            server.kill()
        self.ask("stop")

    def with_redis(self, url):
        for command in ("claim", "flush", "status"):
            self.ask(command, env={"LANEMEM_REDIS_URL": url, "LANEMEM_REDIS_NAMESPACE": "tour"})
