"""How a memory is introduced to a reader, in a terminal and in a prompt alike."""

from lanemem import times
from lanemem.identity import PLACES
from lanemem.memory.hits import Record, with_title

_FATES: dict[str | None, str] = {
    "working": " (still working)",
    "merged": " (merged)",
    "abandoned": " (tried but not merged)",
}


def heading(hit: Record) -> str:
    parts = [hit["ref"], hit["kind"], times.age(times.parse(hit["at"]))]
    parts += [f"lane {hit['lane']}{_FATES.get(hit.get('lane_state'), '')}"] if hit["lane"] else []
    place = hit["place"] or {}
    if names := [name for part in PLACES if (name := place.get(f"{part}_name") or place.get(part))]:
        parts.append(f"in {' / '.join(names)}")
    parts += [hit["visibility"]] if hit["visibility"] != "team" else []
    parts += [f"{hit['lesson']['level']}x"] if "lesson" in hit else []
    parts += [f"cited with {hit['via']}"] if "via" in hit else []
    parts += ["external"] if hit["origin"] == "external" else []
    parts += [f"recorded {hit['count']} times"] if hit.get("count", 1) > 1 else []
    parts += [f"{change['name']} {change['state']}" for change in hit.get("code_changes", ())]
    flags = {
        "STALE": hit["stale"],
        "CONFLICT": hit["conflicts"],
        "REPLACED": hit.get("replaced_by") or hit.get("current") is False,
        "SUSPICIOUS": hit["suspicious"],
    }
    return "".join(f"[{flag}] " for flag, is_set in flags.items() if is_set) + " | ".join(parts)


def content(hit: Record) -> str:
    return with_title(hit["title"], hit["text"])


def loop_heading(loop: Record) -> str:
    parts = [loop["id"], loop["kind"], *([loop["priority"]] if loop["priority"] != "normal" else [])]
    parts += [f"due {loop['due'][:16]}Z"] if loop["due"] else []
    parts += [loop["status"]] if loop["status"] != "open" else []
    flags = {"DUE": loop["is_due"], "COLD": loop["is_cold"]}
    return "".join(f"[{flag}] " for flag, is_set in flags.items() if is_set) + " | ".join(parts)
