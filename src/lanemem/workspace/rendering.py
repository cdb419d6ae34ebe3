"""Rendering the stores into a workspace's files, around whatever people wrote there."""

from __future__ import annotations

from collections.abc import Container, Iterator
from functools import partial
from itertools import chain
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
    settings = session.settings
    if settings.identity.agent != MAIN or settings.identity.shared:
        return _nothing_rendered()
    if not layout.is_initialised(settings.home):
        return _nothing_rendered()
    zone = zones.local_zone(settings)
    first = zones.start_of_day(times.now(), zone, 1)
    if since:
        first = min(first, zones.start_of_day(since, zone))
    return render(session, Path(settings.home.workspace()), first)


def render(
    session: Session, root: Path, since: int | None = None, *, allow_tracked: bool = False
) -> Rendered:
    home = session.settings.home
    home.make()
    with layout.lock(home):
        return _Renderer(session, root, since).run(allow_tracked)


class _Renderer:
    def __init__(self, session: Session, root: Path, since: int | None) -> None:
        self._session = session
        self._root = root
        self._since = since
        self._zone = zones.local_zone(session.settings)
        self._state = layout.state(session.settings.home, root)
        self._originals = _Originals(root, self._state.get("files", {}))
        self._result = _nothing_rendered()

    def run(self, allow_tracked: bool) -> Rendered:
        settings = self._session.settings
        wanted: dict[str, list[Section]] = {}
        for name, section in chain(self._memories(), self._posts(), self._topics()):
            wanted.setdefault(name, []).append(section)
        if not (allow_tracked or settings["workspace.allow_tracked"]):
            self._withhold(wanted)
        if wanted and not self._state.get("is_rendered"):
            layout.note(settings.home, self._root, is_rendered=True)  # So that `forget` finds it.
        for name in sorted({*wanted, *files_of(self._root)}):
            day = dates.find(Path(name).stem)
            if self._since is None or day is None or day.moment(self._zone) >= self._since:
                self._write(name, wanted.get(name, []))
        return self._result

    def _memories(self) -> Iterator[pages.Placed]:
        is_main = self._session.settings.identity.agent == MAIN
        for memory in self._session.journal(self._since):
            if memory["visibility"] == "private" and not is_main:
                continue  # The diary is main's.
            if self._originals.cover(pages.source_file(memory["made_of"]), memory["text"]):
                continue
            if self._admit(memory["origin"], f"{memory['title']} {memory['text']}"):
                yield from pages.of_memory(memory, self._zone)

    def _posts(self) -> Iterator[pages.Placed]:
        for post in posts.fold(self._session.entries("post")):
            if post["status"] != "posted":
                continue
            if not self._originals.cover(pages.source_file(post["file"]), post["text"]):
                yield pages.of_post(post, self._zone)

    def _topics(self) -> Iterator[pages.Placed]:
        shown = []
        for lesson in lessons.fold(self._session.entries(lessons.KIND)):
            if lesson["placement"] == lessons.COMPOST or lesson["visibility"] == "private":
                continue
            if self._admit(lesson["origin"], lesson["text"]):
                shown.append(lesson)
        for topic in lessons.topics(shown):
            yield from pages.of_topic(topic)

    def _admit(self, origin: str, content: str) -> bool:
        """Say whether a text is trusted, and count those that are not."""
        if origin == "external" or reads_like_orders(content):
            self._result["untrusted"] += 1
            return False
        return True

    def _withhold(self, wanted: dict[str, list[Section]]) -> None:
        """Take what is personal or private out of the files that git would commit."""
        for_the_team = {}
        for name, found in wanted.items():
            public = [section for section in found if section.visibility == "team"]
            if len(public) < len(found):
                for_the_team[name] = public
        for name in layout.exposed(self._root, list(for_the_team)):
            self._result["withheld"][name] = len(wanted[name]) - len(for_the_team[name])
            wanted[name] = for_the_team[name]

    def _write(self, name: str, wanted: list[Section]) -> None:
        me = self._session.settings.identity
        # What this caller cannot see is not gone, so only one who sees all may take sections away.
        may_remove = me.agent == MAIN and not (me.user or me.app)
        edit = partial(sections.merged, heading=pages.heading_of(name), wanted=wanted, may_remove=may_remove)
        try:
            if sections.change(str(self._root / name), edit):
                self._result["written"].append(name)
        except LanememError as error:
            self._result["problems"].append(str(error))


class _Originals:
    """Tells whether what came from a file is still that file's own business."""

    def __init__(self, root: Path, taken: Container[str]) -> None:
        self._root = root
        self._taken = taken
        self._present = {identity_of(name) for name in files_of(root)}
        self._contents: dict[str, str] = {}

    def cover(self, name: str | None, content: str) -> bool:
        if name is None:
            return False
        if not (self._root / name).is_file():  # It may have been moved into an archive.
            return name in self._taken and identity_of(name) in self._present
        if name in self._taken:
            return True
        if name not in self._contents:
            source = files.read_workspace_file(self._root / name)
            self._contents[name] = text.squeezed(sections.written_by_people(source))
        first_line = content.partition("\n")[0]
        return text.squeezed(first_line) in self._contents[name]
