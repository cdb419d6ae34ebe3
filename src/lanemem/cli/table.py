"""Every command, under the heading that `--help` gives it.

"run.mega" stands for the function `mega` in `run_commands.py`. A group has a summary and its subcommands,
of which "" is what runs when none is given.
"""

Group = tuple[str, dict[str, str]]

COMMANDS: dict[str, dict[str, str | Group]] = {
    "Start here": {
        "demo": "check.demo",
        "connect": "agent.connect",
        "import": "import.import_",
        "recall": "memory.recall",
        "add": "memory.add",
        "mega": "run.mega",
        "report": "run.report",
        "serve": "data.serve",
    },
    "Memory": {
        "search": "memory.search",
        "timeline": "memory.timeline",
        "context": "memory.context",
        "show": "memory.show",
        "verify": "memory.verify",
        "share": "import.share",
    },
    "Lanes": {
        "resume": "run.resume",
        "stop": "run.stop",
        "runs": "run.list_runs",
        "logs": "run.logs",
        "credit": "run.credit",
        "clean": "run.clean",
        "runner": "run.runner",
        "lane": (
            "One lane: its checklist, its questions, and steering it.",
            {
                "show": "lane.show",
                "pass": "lane.report_done",
                "block": "lane.block",
                "ask": "lane.ask",
                "plan": "lane.plan",
                "answer": "lane.answer",
                "unblock": "lane.unblock",
                "tell": "lane.tell",
                "add": "lane.add",
                "reopen": "lane.reopen",
                "drop": "lane.drop",
                "done": "lane.done",
            },
        ),
    },
    "The main session": {
        "init": "workspace.init",
        "render": "workspace.render",
        "inbox": (
            "Messages, which stay until they are acknowledged.",
            {
                "post": "inbox.post",
                "list": "inbox.list_unread",
                "ack": "inbox.acknowledge",
                "process": "inbox.process",
                "wait": "inbox.wait",
            },
        ),
        "heartbeat": (
            "One tick: drain, run due jobs, take in files, process the inbox, and say which checks are due.",
            {"": "workspace.beat", "done": "workspace.done"},
        ),
        "cron": (
            "Scheduled jobs, whose results go to the inbox.",
            {"add": "cron.add", "list": "cron.list_jobs", "remove": "cron.remove", "run": "cron.run"},
        ),
        "loop": (
            "Tasks, questions and thoughts that must be closed.",
            {
                "open": "loop.open_loop",
                "list": "loop.list_loops",
                "surface": "loop.surface",
                "touch": "loop.touch",
                "close": "loop.close",
                "promote": "loop.promote",
            },
        ),
        "post": (
            "Posts on other platforms, so that none is made twice.",
            {
                "claim": "post.claim",
                "done": "post.posted",
                "release": "post.release",
                "list": "post.list_posts",
            },
        ),
    },
    "Learning": {
        "continuity": "wrap.show_continuity",
        "topics": "lesson.topics",
        "outcome": "wrap.outcome",
        "graph": "wrap.graph",
        "wrap": (
            "Turn a session's memories into lessons.",
            {
                "prepare": "wrap.prepare",
                "save": "wrap.save",
                "status": "wrap.status",
                "cancel": "wrap.cancel",
                "history": "wrap.history",
                "diff": "wrap.diff",
            },
        ),
        "dream": (
            "Make lessons of what recurs in all lanes. A worker does this by itself.",
            {"": "wrap.dream", "status": "wrap.dream_status"},
        ),
        "lesson": (
            "What is believed, and on what evidence.",
            {
                "list": "lesson.list_lessons",
                "show": "lesson.show",
                "index": "lesson.index",
                "place": "lesson.place",
                "suggest": "lesson.suggest",
                "feedback": "lesson.feedback",
            },
        ),
        "skill": (
            "Procedures that a person can approve as skills.",
            {"list": "lesson.list_skills", "approve": "lesson.approve"},
        ),
    },
    "Agents": {
        "disconnect": "agent.disconnect",
        "mcp": "agent.mcp",
        "hook": "agent.hook",
        "capture": "agent.capture",
    },
    "Your data": {
        "stats": "data.stats",
        "export": "data.export",
        "backup": "data.backup",
        "restore": "data.restore",
        "forget": "data.forget",
        "prune": "data.prune",
    },
    "Operating": {
        "status": "home.status",
        "drain": "home.drain",
        "worker": "home.worker",
        "reindex": "home.reindex",
        "flush": "home.flush",
        "claim": "home.claim",
        "doctor": "check.doctor",
        "stress": "check.stress",
        "home": "home.home",
        "dead": (
            "Dead letters: lines that could not be applied.",
            {"list": "dead.list_letters", "retry": "dead.retry", "drop": "dead.drop"},
        ),
        "audit": (
            "The audit chains. Alone, it lists the newest events.",
            {"": "check.list_events", "verify": "check.verify", "accept": "check.accept"},
        ),
    },
}
