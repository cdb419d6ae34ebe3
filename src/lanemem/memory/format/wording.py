"""How a memory is introduced to a reader, in a terminal and in a prompt alike."""

from __future__ import annotations

from typing import TYPE_CHECKING

from lanemem import times
from lanemem.authority import PERSON
from lanemem.home import SHARED_FOLDER
from lanemem.identity import PLACES
from lanemem.memory.hits import OF_SHARED_FILE, HitFields, with_title
from lanemem.text import count

if TYPE_CHECKING:
    from lanemem.memory.entries.loops import Loop

_FATES: dict[str | None, str] = {
    "working": " (still working)",
    "merged": " (merged)",
    "abandoned": " (tried but not merged)",
}
_CHANGES = {"changed": "has changed since", "gone": "has been removed since"}
_MOST_CHANGES = 3


def heading(hit: HitFields) -> str:
    """For a terminal."""
    parts = _facts(hit, times.age(times.parse(hit["at"])))
    for change in hit.get("code_changes", []):
        parts.append(f"{change['name']} {change['state']}")
    stale = "[STALE] " if hit["stale"] else ""
    return stale + _flags(hit) + " | ".join(parts)


def heading_for_prompt(hit: HitFields) -> str:
    """An agent can weigh what is known of a memory, while a bare alarm only makes it ignore the memory."""
    parts = _facts(hit, _age_in_words(hit["at"]))
    if hit["verified_at"]:
        parts.append(f"verified {times.age(times.parse(hit['verified_at']))}")
    by_file: dict[str, str] = {}
    for change in hit.get("code_changes", []):
        path, _, symbol = change["name"].partition("::")
        subject = f"{symbol} in {path}" if symbol else path
        by_file.setdefault(path, f"{subject} {_CHANGES.get(change['state'], change['state'])}")
    parts += list(by_file.values())[:_MOST_CHANGES]
    if len(by_file) > _MOST_CHANGES:
        parts.append(f"so have {count(len(by_file) - _MOST_CHANGES, 'more file')}")
    return _flags(hit) + " | ".join(parts)


def _age_in_words(at: str) -> str:
    days = (times.now() - times.parse(at)) // times.DAY
    if days >= 730:
        return f"{days // 365} years old"
    if days >= 60:
        return f"{days // 30} months old"
    if days >= 2:
        return f"{days} days old"
    return times.age(times.parse(at))


def _facts(hit: HitFields, age: str) -> list[str]:
    parts = [hit["ref"], hit["kind"], age]
    if hit["lane"]:
        parts.append(f"lane {hit['lane']}{_FATES.get(hit.get('lane_state'), '')}")
    if hit["place"] and (names := _place_names(hit["place"])):
        parts.append(f"in {' / '.join(names)}")
    parts += _source(hit)
    if hit["visibility"] != "team":
        parts.append(hit["visibility"])
    if lesson := hit.get("lesson"):
        parts.append(f"{lesson['level']}x")
    standing = hit.get("standing")
    if standing and (tried := standing["helped"] + standing["failed"]):
        parts.append(f"worked {standing['helped']} of {count(tried, 'time')}")
    if via := hit.get("via"):
        parts.append(f"cited with {via}")
    if hit["origin"] == "external":
        parts.append("external")
    if hit["origin"] == PERSON:
        parts.append("said by the owner")
    if hit.get("count", 1) > 1:
        parts.append(f"recorded {hit['count']} times")
    return parts


def _source(hit: HitFields) -> list[str]:
    """What the repository says of it, or that it is from beyond the project."""
    parts = []
    if hit.get("is_global"):
        parts.append("global")
    if revert := hit.get("undone_by"):
        parts.append(f"tried and undone: reverted by {revert}")
    made_of = hit["made_of"] or ""
    if hit.get("is_shared") and made_of.startswith(OF_SHARED_FILE):
        name = made_of.removeprefix(OF_SHARED_FILE).replace("|", "%7C")  # It must not add to the heading.
        parts.append(f"from {SHARED_FOLDER}/{name}")
    elif hit.get("is_shared"):
        parts.append(f"shared in {SHARED_FOLDER}")
    return parts


def _place_names(place: dict[str, str]) -> list[str]:
    names = []
    for part in PLACES:
        if name := place.get(f"{part}_name") or place.get(part):
            names.append(name)
    return names


def _flags(hit: HitFields) -> str:
    flags = ""
    if hit["conflicts"]:
        flags += "[CONFLICT] "
    if hit.get("is_shared") is False:
        flags += "[RETIRED] "
    elif hit.get("replaced_by") or hit.get("current") is False:
        flags += "[REPLACED] "
    if (standing := hit.get("standing")) and standing["retired"] and "RETIRED" not in flags:
        flags += "[RETIRED] "
    if hit["suspicious"]:
        flags += "[SUSPICIOUS] "
    return flags


def content(hit: HitFields) -> str:
    return with_title(hit["title"], hit["text"])


def loop_heading(loop: Loop) -> str:
    parts = [loop["id"], loop["kind"]]
    if loop["priority"] != "normal":
        parts.append(loop["priority"])
    if loop["due"]:
        parts.append(f"due {loop['due'][:16]}Z")
    if loop["status"] != "open":
        parts.append(loop["status"])
    flags = ""
    if loop["is_due"]:
        flags += "[DUE] "
    if loop["is_cold"]:
        flags += "[COLD] "
    return flags + " | ".join(parts)
