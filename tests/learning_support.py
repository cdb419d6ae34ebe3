"""Helpers for wraps."""

from lanemem import Memory

INCIDENTS = (
    "Duplicate webhooks made double tickets on Monday",
    "A retried refund call paid the customer twice",
    "The mailer retried after a timeout and sent two receipts",
    "Replaying the queue booked one cabin again",
)
NAME, TEXT = "retries-need-keys", "Any call that may be retried needs a key"


def cite(*pairs):
    return [{"ref": ref, "why": why} for ref, why in pairs]


def wrap(memory, *lessons, everyone=False, **more):
    saved = memory.save_wrap(
        {"token": memory.prepare_wrap(everyone=everyone)["token"], "lessons": list(lessons), **more}
    )
    return [(lesson["level"], lesson["problems"]) for lesson in saved["lessons"]]


def learn(memory, incident, name=NAME, text=TEXT, **more):
    """Record an incident, and wrap it as evidence."""
    return wrap(
        memory, {"name": name, "text": text, "evidence": cite((memory.add(incident), incident)), **more}
    )[0]


def proven(**more):
    memory = Memory()
    for incident in INCIDENTS[:2]:
        learn(memory, incident, **more)
    return memory
