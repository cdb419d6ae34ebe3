"""Running one hook so that, whatever happens, it ends soon, exits 0 and prints at most one JSON object."""

from __future__ import annotations

import _thread
import json
import os
import sys
import time

from lanemem import children, files, limits, times
from lanemem.config import Settings
from lanemem.context.delivery import Delivery
from lanemem.errors import LanememError, UsageError, describe
from lanemem.home import Home
from lanemem.hooks.payload import PROMPT, RUN_CLAUDES_HOOKS, START, STOP, TOOL, Payload
from lanemem.redaction import redact
from lanemem.text import one_line, printable

_DEADLINE_SECONDS = 3
_PAYLOAD_BYTES = 64 * limits.MIB
# Claude Code and Codex cut what is longer than about 10,000. JSON's escapes need room as well.
_BLOCK_BYTES = 7500
_OUTPUT_BYTES = 8900
_MOMENTS_TO_SPEAK = {START: "session start", PROMPT: "prompt", TOOL: "tool"}
_LOG_BYTES = limits.MIB
# A drain at work is waited for only this long. Loading an embedding model would take longer than the rest.
_SHORT_WAITS = {"recall.wait": 0.05, "recall.semantic": False, "redis.timeout": 0.15}
# No person waits for a lane's hooks, and its runner may be busy or far from Redis.
_WAITS_IN_A_LANE = _SHORT_WAITS | {"redis.timeout": 1}


def run(who: dict[str, str | None], complaint: str | None = None) -> None:
    """`complaint` says what is wrong with the arguments. Exiting 2 would discard the user's prompt."""
    finishing = _thread.allocate_lock()
    _thread.start_new_thread(_give_up_later, (finishing,))
    answer = b""
    try:
        data = sys.stdin.buffer.read(_PAYLOAD_BYTES)
        if complaint:
            raise UsageError(complaint)
        answer, problems = _respond(_parse(data), who)
    except (LanememError, OSError) as error:
        problems = [describe(error)]
    except Exception as error:
        problems = [f"internal error: {error!r}"]
    finishing.acquire()
    try:
        if problems:
            _log(problems[0])
        if answer:
            os.write(1, answer + b"\n")
    finally:
        os._exit(0)


def _parse(data: bytes) -> Payload:
    try:
        fields = json.loads(data.decode(errors="replace").removeprefix("\ufeff"), strict=False)
    except (ValueError, RecursionError):
        fields = None
    if not isinstance(fields, dict):
        raise UsageError("standard input is not the JSON object of a hook.")
    return Payload(fields)


def _respond(payload: Payload, who: dict[str, str | None]) -> tuple[bytes, list[str]]:
    """What to print, and what went wrong on the way."""
    if payload.moment is None:
        return b"", []
    settings = _settings(payload, who)
    room = _BLOCK_BYTES // 2 if payload.client == "copilot" else _BLOCK_BYTES  # Its answer holds two copies.
    delivery = Delivery(settings, min(settings["context.budget"], room))
    if payload.client in RUN_CLAUDES_HOOKS and delivery.is_repeat(payload.occasion):
        return b"", []
    answer = b""
    if payload.moment == START:
        answer = _with_context(payload, _start(payload, delivery))
    elif payload.moment == PROMPT:
        answer = _with_context(payload, delivery.for_prompt(payload.prompt))
    elif payload.moment == TOOL:
        answer = _with_context(payload, delivery.after_tool(payload.tool_call()))
    elif payload.moment == STOP:
        answer = _stop(payload, delivery)
    else:
        _end(payload, delivery)
    delivery.note_firing(payload.client)
    if payload.moment in _MOMENTS_TO_SPEAK:
        delivery.keep_account(_MOMENTS_TO_SPEAK[payload.moment])
    return answer, delivery.problems


def _start(payload: Payload, delivery: Delivery) -> str:
    source = payload.text("source")
    if payload.event == "SessionStart" and source != "compact":
        verb = "resumed" if source == "resume" else "started"
        delivery.capture_session(payload.client, verb, payload.text("session_id"))
    is_subagent = payload.event == "SubagentStart"
    return delivery.at_start(afresh=source in ("compact", "clear"), is_subagent=is_subagent)


def _stop(payload: Payload, delivery: Delivery) -> bytes:
    reason = delivery.objection(
        payload.reply,
        turn=payload.text("turn_id") or payload.text("prompt_id"),
        prompt=payload.prompt,
        transcripts=[payload.text("agent_transcript_path"), payload.text("transcript_path")],
    )
    if reason is None:
        return b""
    return _encoded({"decision": "block", "reason": reason})


def _end(payload: Payload, delivery: Delivery) -> None:
    delivery.capture_session(payload.client, "ended", payload.text("session_id"))
    if transcript := payload.text("transcript_path"):
        delivery.leave_for_dream(transcript)


def _settings(payload: Payload, who: dict[str, str | None]) -> Settings:
    # The agent may have gone into another repository, while its memory stays that of its project.
    for folder in (os.environ.get(f"{payload.client.upper()}_PROJECT_DIR"), payload.text("cwd")):
        if folder and os.path.isdir(folder):
            if os.environ.get("LANEMEM_HOME", "").strip():
                os.environ["LANEMEM_HOME"] = Home().path  # It may be relative to the folder that is left.
            os.chdir(folder)
            break
    session = os.environ.get("LANEMEM_SESSION") or payload.text("session_id") or "unnamed"
    # A sub-agent has its parent's session id, but has been told nothing.
    session = f"{session} {payload.text('agent_id')}".strip()
    waits = _WAITS_IN_A_LANE if children.SUPERVISED in os.environ else _SHORT_WAITS
    return Settings(None, **who, **waits, session=session)


def _with_context(payload: Payload, block: str) -> bytes:
    """A block whose escapes make it too long loses its last lines, and keeps its closing tag."""
    if not block:
        return b""
    while True:
        data = _encoded(_answer(payload, block))
        if len(data) <= _OUTPUT_BYTES:
            return data
        body, tag, end = block.rpartition("\n</")
        block = f"{body[:-200]} [cut]{tag}{end}"


def _answer(payload: Payload, block: str) -> dict[str, object]:
    if payload.client == "cursor":
        return {"additional_context": block}
    answer: dict[str, object] = {
        "hookSpecificOutput": {"hookEventName": payload.event, "additionalContext": block}
    }
    if payload.client == "copilot":  # VS Code reads the nested key, and the command line this one.
        answer["additionalContext"] = block
    return answer


def _encoded(answer: object) -> bytes:
    return json.dumps(answer, ensure_ascii=False).encode(errors="replace")


def _give_up_later(finishing: _thread.LockType) -> None:
    """A thread, since a signal's handler would have to wait for SQLite. A drain is safe to cut off."""
    time.sleep(_DEADLINE_SECONDS)
    finishing.acquire()
    try:
        _log(f"gave up after {_DEADLINE_SECONDS} s.")
        if "sqlite3" in sys.modules:
            _catch_up_in_background()
    finally:
        os._exit(0)


def _catch_up_in_background() -> None:
    """Or else every later hook would begin the same long drain or rebuild, and give up too."""
    script = '(sleep 1; exec "$0" -P -m lanemem timeline --limit 1) </dev/null >/dev/null 2>&1 &'
    children.detach(script, os.environ)


def _log(problem: str) -> None:
    line = printable(one_line(redact(problem), 500))
    try:
        os.write(2, f"lanemem hook: {line}\n".encode(errors="replace"))
        home = Home()
        path = home.hooks_log
        if os.path.exists(path) and os.path.getsize(path) > _LOG_BYTES:
            os.replace(path, home.older_hooks_log)
        with open(path, "a", opener=files.open_private, encoding="utf-8", errors="replace") as file:
            file.write(f"{times.to_iso(times.now())} {line}\n")
    except (OSError, LanememError):
        pass
