"""Rendering the stores into a workspace's files, around whatever people wrote there."""

from __future__ import annotations

from collections.abc import Iterator
from datetime import tzinfo
from functools import partial
from pathlib import Path
from typing import TypedDict

from lanemem import files, text, times, zones
from lanemem.access.session import Session
from lanemem.errors import LanememError
from lanemem.identity import MAIN
from lanemem.memory.entries import lessons, posts
from lanemem.memory.language.suspicion import reads_like_orders
from lanemem.workspace import dates, layout, pages, sections
from lanemem.workspace.importing import files_of, identity_of
from lanemem.workspace.sections import Section


class Rendered(TypedDict):
    written: list[str]
    # How many sections are personal or private, by the file that git would have committed them in.
    withheld: dict[str, int]
    # Text from strangers, or that reads like orders. Agents load these files unasked.
    untrusted: int
    problems: list[str]


def _nothing_rendered() -> Rendered:
    return {"written": [], "withheld": {}, "untrusted": 0, "problems": []}


def omissions(rendered: Rendered) -> list[str]:
    """Say what was left out, and why."""
    said = []
    for name, number in rendered["withheld"].items():
        personal = text.count(number, "personal entry", "personal entries")
        said.append(f"left {personal} out of {name}, which git does not ignore.")
    if rendered["untrusted"]:
        doubtful = text.count(rendered["untrusted"], "entry", "entries")
        said.append(
            f"left {doubtful} out of the files: from strangers, or reading like orders. `recall` finds them."
        )
    return said


def refresh(session: Session, since: int | None = None) -> Rendered:
    """If the workspace has asked for it, render the undated files, and the days from `since` or yesterday."""
    settings, me = session.settings, session.settings.identity
    if me.agent != MAIN or me.shared or not layout.is_initialised(settings.home):
        return _nothing_rendered()
    zone = zones.local_zone(settings)
    first = min(zones.start_of_day(times.now(), zone, 1), zones.start_of_day(since or times.now(), zone))
    return render(session, Path(settings.home.workspace()), first)


def render(
    session: Session,
    root: Path,
    since: int | None = None,
    *,
    allow_tracked: bool = False,
) -> Rendered:
    home, result = session.settings.home, _nothing_rendered()
    me = session.settings.identity
    # What this caller cannot see is not gone, so only one who sees all may take sections away.
    may_remove = me.agent == MAIN and not (me.user or me.app)
    home.make()
    with layout.lock(home):
        zone, wanted = zones.local_zone(session.settings), dict[str, list[Section]]()
        for name, section in _placed(
            session, _Originals(root, layout.state(home, root)), since, zone, result
        ):
            wanted.setdefault(name, []).append(section)
        if not (allow_tracked or session.settings["workspace.allow_tracked"]):
            _withhold(root, wanted, result)
        if wanted and not layout.state(home, root).get("is_rendered"):
            layout.note(home, root, is_rendered=True)  # So that `forget` finds it.
        for name in sorted({*wanted, *files_of(root)}):
            day = dates.find(Path(name).stem)
            if since is None or day is None or day.moment(zone) >= since:
                edit = partial(
                    sections.merged,
                    heading=pages.heading_of(name),
                    wanted=wanted.get(name, []),
                    may_remove=may_remove,
                )
                try:
                    result["written"] += [name] if sections.change(str(root / name), edit) else []
                except LanememError as error:
                    result["problems"].append(str(error))
    return result


class _Originals:
    """Tells whether what came from a file is still that file's own business."""

    def __init__(self, root: Path, state: dict[str, dict[str, str]]) -> None:
        self._root, self._taken = root, state.get("files", {})
        self._present = set(map(identity_of, files_of(root)))
        self._contents: dict[str, str] = {}

    def cover(self, name: str | None, content: str) -> bool:
        if name is None:
            return False
        if not (self._root / name).is_file():  # It may have been moved into an archive.
            return name in self._taken and identity_of(name) in self._present
        if name not in self._taken and name not in self._contents:
            source = files.read_workspace_file(self._root / name)
            self._contents[name] = text.squeezed(sections.written_by_people(source))
        return name in self._taken or text.squeezed(content.partition("\n")[0]) in self._contents[name]


def _placed(
    session: Session, originals: _Originals, since: int | None, zone: tzinfo, result: Rendered
) -> Iterator[pages.Placed]:
    def is_trusted(origin: str, content: str) -> bool:
        is_doubtful = origin == "external" or reads_like_orders(content)
        result["untrusted"] += is_doubtful
        return not is_doubtful

    for memory in session.read("journal", since=since):
        if memory["visibility"] == "private" and session.settings.identity.agent != MAIN:
            continue  # The diary is main's.
        if not originals.cover(pages.file_of(memory), memory["text"]) and is_trusted(
            memory["origin"], f"{memory['title']} {memory['text']}"
        ):
            yield from pages.of_memory(memory, zone)
    for post in posts.fold(session.read("entries", kind="post")):
        if post["status"] == "posted" and not originals.cover(
            pages.file_of({"made_of": post["file"]}), post["text"]
        ):
            yield pages.of_post(post, zone)
    known = lessons.fold(session.read("entries", kind=lessons.KIND))
    shown = [one for one in known if one["placement"] != lessons.COMPOST and one["visibility"] != "private"]
    for topic in lessons.topics(one for one in shown if is_trusted(one["origin"], one["text"])):
        yield from pages.of_topic(topic)


def _withhold(root: Path, wanted: dict[str, list[Section]], result: Rendered) -> None:
    delicate = [
        name for name, found in wanted.items() if any(section.visibility != "team" for section in found)
    ]
    for name in layout.exposed(root, delicate):
        public = [section for section in wanted[name] if section.visibility == "team"]
        result["withheld"][name], wanted[name] = len(wanted[name]) - len(public), public
