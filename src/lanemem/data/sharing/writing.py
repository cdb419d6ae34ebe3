"""`share`: writing memories into the checkout as files, and saying which deserve that."""

from __future__ import annotations

import os
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from lanemem import code_marks, files, text
from lanemem.access import following
from lanemem.access.session import Session
from lanemem.authority import PERSON
from lanemem.data.importers.notes import OF_RECORD
from lanemem.data.reports import Candidate, SharedFile
from lanemem.data.sharing import reading
from lanemem.data.sharing.memory_file import MemoryFile
from lanemem.errors import LanememError, NotFound
from lanemem.home import SHARED_FOLDER
from lanemem.identity import GIT_LOG, SHARED_FILES
from lanemem.learning import catalog
from lanemem.memory.entries import lessons
from lanemem.memory.hits import OF_SHARED_FILE, HitFields, type_of
from lanemem.memory.kinds import ERROR_SOLUTION, LEARNED_FIX

CREATED, UPDATED, UNCHANGED = "created", "updated", "unchanged"

_LASTING_KINDS = ("decision", "pattern", ERROR_SOLUTION, "discovery", "workflow")
_MOST_WEIGHED = 200
_MOST_CANDIDATES = 20


class _Existing(NamedTuple):
    """A shared file of the checkout."""

    name: str
    content: MemoryFile


class _Merit(NamedTuple):
    # 0 for what does not deserve to be shared.
    rank: int
    why: str = ""


def share(session: Session, root: str, refs: Sequence[str]) -> list[SharedFile]:
    """If one of them is refused, none is written."""
    hits = {}
    for ref in refs:
        hit = _find(session, ref)
        if reason := _refusal(hit):
            raise LanememError(f"{ref} {reason} Nothing was shared.")
        hits[hit["ref"]] = hit
    for folder in (os.path.dirname(SHARED_FOLDER), SHARED_FOLDER):
        if os.path.islink(f"{root}/{folder}"):
            raise LanememError(f"{folder} is a link, which no clone would follow. Make it a folder.")
    existing = _existing(root)
    written = [_write(root, hit, existing) for hit in hits.values()]
    # At once, so that the files are known to be these memories before anyone edits them.
    session.reader.catch_up()
    return written


def is_ignored(root: str, file: str) -> bool:
    return bool(code_marks.ask_git(root, "check-ignore", "--", file, seconds=2))


def _find(session: Session, ref: str) -> HitFields:
    """A lesson may also be given by its bare name."""
    try:
        return session.show(ref).value
    except NotFound:
        with suppress(NotFound):
            return lessons.as_hit(catalog.find(session, ref))
        raise


def _refusal(hit: HitFields) -> str | None:
    if hit["visibility"] != "team":
        return f"is {hit['visibility']}, and only what the whole team may see is shared."
    if hit["user"]:
        return f"belongs to the user {hit['user']}, and only what the whole team may see is shared."
    if type_of(hit) == "capture":
        return "is a capture. Write down what it taught you with `lanemem add`, and share that."
    if hit["agent"] == GIT_LOG:
        return "is a commit, which every clone has. They get it with `lanemem import --git`."
    if hit.get("replaced_by"):
        return f"was replaced. Share {hit['replaced_by'][-1]}, which took its place."
    return None


def _existing(root: str) -> dict[str, _Existing]:
    """Each file, by the ref that it was made of, and by the `made_of` of its own memories."""
    found = {}
    for name, status in following.shared_files(root).items():
        with suppress(LanememError, OSError):
            shared = MemoryFile.parse(text.decode(reading.read(root, name, status), name))
            found[shared.identity] = found[OF_SHARED_FILE + name] = _Existing(name, shared)
    return found


def _write(root: str, hit: HitFields, existing: dict[str, _Existing]) -> SharedFile:
    """A memory that replaces a shared one takes over its file, so that a review shows what has changed."""
    shared = MemoryFile.of(hit)
    name, action = shared.name, CREATED
    own = existing.get(hit["ref"]) or existing.get(hit["made_of"] or "")
    if own:
        name, action = own.name, UNCHANGED  # What people have made of the file since stands.
        if type_of(hit) == "lesson" and hit["lesson"]["placement"] != lessons.COMPOST:
            action = UNCHANGED if own.content.says_the_same_as(shared) else UPDATED
    elif earlier := _file_of_earlier_version(hit, existing):
        name, action = earlier, UPDATED
    path = f"{root}/{SHARED_FOLDER}/{name}"
    if action == CREATED and os.path.lexists(path):
        raise LanememError(f"{SHARED_FOLDER}/{name} is in the way. Mend it or remove it.")
    if action != UNCHANGED:
        files.overwrite(path, shared.rendered().encode())
    return SharedFile(ref=hit["ref"], file=f"{SHARED_FOLDER}/{name}", action=action)


def _file_of_earlier_version(hit: HitFields, existing: dict[str, _Existing]) -> str | None:
    for version in hit["history"]:
        if version["ref"] in existing:
            return existing[version["ref"]].name
        if version["agent"] == SHARED_FILES:
            for name, shared in existing.values():
                if shared.text == version["text"]:
                    return name
    return None


def candidates(session: Session, root: str) -> list[Candidate]:
    """What could be shared and is not, the best proven first."""
    weighed: list[tuple[_Merit, HitFields]] = []
    for lesson in catalog.listed(session):
        why = f"a lesson with {text.count(lesson['cites'], 'citation')}"
        weighed.append((_Merit(3 + lesson["level"], why), lessons.as_hit(lesson)))
    for kind in _LASTING_KINDS:
        for hit in session.timeline(_MOST_WEIGHED, kind=kind).value:
            if kind == ERROR_SOLUTION and hit.get("current"):
                hit = session.show(hit["ref"]).value  # With how it has fared.
            weighed.append((_merit(hit), hit))
    existing = _existing(root)
    texts = {shared.text for _, shared in existing.values()}
    found = []
    for merit, hit in sorted(weighed, key=_rank_and_time, reverse=True):
        if merit.rank and _may_be_suggested(hit) and hit["ref"] not in existing and hit["text"] not in texts:
            texts.add(hit["text"])
            found.append(Candidate(ref=hit["ref"], kind=hit["kind"], text=hit["text"], why=merit.why))
    return found[:_MOST_CANDIDATES]


def _rank_and_time(weighed: tuple[_Merit, HitFields]) -> tuple[int, str]:
    merit, hit = weighed
    return merit.rank, hit["at"]


def _may_be_suggested(hit: HitFields) -> bool:
    if _refusal(hit) or hit.get("current") is False or "is_shared" in hit or hit["conflicts"]:
        return False
    if hit["suspicious"] or hit["origin"] == "external" or hit.get("lane_state") == "abandoned":
        return False
    return not (hit["made_of"] or "").startswith(OF_RECORD)  # That is in the repository already.


def _merit(hit: HitFields) -> _Merit:
    standing = hit.get("standing")
    if standing and standing["retired"]:
        return _Merit(0)
    if standing and standing["helped"] > standing["failed"]:
        return _Merit(5, f"a fix that worked {text.count(standing['helped'], 'time')}")
    if hit["origin"] == PERSON:
        return _Merit(4, "said by the owner")
    if hit["verified_count"]:
        return _Merit(3, f"verified {text.count(hit['verified_count'], 'time')}")
    if hit["uses"]:
        return _Merit(2, f"opened {text.count(hit['uses'], 'time')}")
    if LEARNED_FIX in hit["tags"]:
        return _Merit(1, "a fix that was seen to work once")
    if hit["stale"]:
        return _Merit(0)
    return _Merit(1, "written down lately")
