"""The kinds of memory."""

from __future__ import annotations

from lanemem.errors import UsageError, unknown

ERROR_SOLUTION = "error-solution"
# What a lane did for one feature, in its agent's words.
SUMMARY = "summary"
# Only `import --git` makes these.
COMMIT = "commit"
# Tags that lanemem gives a meaning: what belongs in MEMORY.md, and what came from a daily log or the inbox.
LONG_TERM, DAILY_LOG, INBOX = "long-term", "daily-log", "inbox"
# The tag of an error-solution that lanemem made of what it saw happen. It is delivered only at its error.
LEARNED_FIX = "learned-fix"
_RECEIPT = r"Lane \S+ (?:\w+: \d|blocked |asks about )|Run \S+ (?:paused|failed)$|.*\b\d+ features? pass"
KINDS = (
    "episode",
    "decision",
    "pattern",
    ERROR_SOLUTION,
    "graph",
    "observation",
    "tension",
    "question",
    "outcome",
    "context",
    "discovery",
    "workflow",
    "diary",
    "dream",
    SUMMARY,
)


def check_kind(kind: str, configured: list[str]) -> None:
    if kind not in KINDS and kind not in configured:
        complaint = unknown("kind", kind, (*KINDS, *configured))
        raise UsageError(f"{complaint} Add your own under [memory] kinds in config.toml.")


def is_quiet(tags: list[str], title: str) -> bool:
    """Whether a memory is kept out of news and related entries: a learned fix, or a receipt.

    A receipt was a message that says how a lane or a run went, and nothing that is worth knowing later.
    """
    import re

    if LEARNED_FIX in tags:
        return True
    return tags[:1] == [INBOX] and re.match(_RECEIPT, title) is not None


def signature_and_fix(kind: str, title: str, text: str) -> tuple[str | None, str | None]:
    """Split an error-solution at its first `::` that stands apart, which `std::vector` does not."""
    if kind != ERROR_SOLUTION:
        return None, None
    import re

    parts = re.split(r"\s::\s", text, maxsplit=1)
    if len(parts) == 1 and not title and text.count("::") == 1:
        parts = text.split("::")
    if len(parts) == 2:
        return parts[0].strip(), parts[1].strip()
    return (title, text) if title else (text, None)
