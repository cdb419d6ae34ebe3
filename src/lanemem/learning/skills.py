"""Procedures that become skills. Clients obey a skill, so nothing is written before a person approves it."""

from __future__ import annotations

import json
import os
import re
from functools import partial
from pathlib import Path
from typing import TypedDict

from lanemem import children
from lanemem.access.session import Session
from lanemem.clients import wiring
from lanemem.errors import LanememError
from lanemem.learning import catalog
from lanemem.memory.entries import lessons
from lanemem.memory.entries.lessons import Lesson, PublicLesson
from lanemem.memory.language.likeness import slug
from lanemem.text import fingerprint, one_line
from lanemem.workspace import layout, rendering, sections
from lanemem.workspace.sections import Section

_OWN_FOLDER = "memory/skills"
FOLDERS = (_OWN_FOLDER, *wiring.SKILL_FOLDERS.values())


class Skill(PublicLesson):
    # Proposed, approved, or changed since it was approved.
    state: str


class ApprovedSkill(TypedDict):
    name: str
    # Relative to the workspace.
    files: list[str]


def listed(session: Session) -> list[Skill]:
    return [{**lessons.public(lesson), "state": _state(lesson)} for lesson in _procedures(session)]


def approve(session: Session, name: str) -> ApprovedSkill:
    if os.environ.get(children.SUPERVISED) or os.environ.get(children.JOB):
        raise LanememError("a skill is for a person to approve, and not for a lane or a job.")
    lesson = catalog.find(session, name)
    if not any(procedure["name"] == lesson["name"] for procedure in _procedures(session)):
        raise LanememError(
            f"{name} is not a procedure that was seen twice. `lanemem skill list` shows those."
        )
    root = Path(session.settings.home.workspace())
    files = _files(root, lesson)
    must_stay_out_of_git = lesson["visibility"] != "team" and not session.settings["workspace.allow_tracked"]
    if must_stay_out_of_git and layout.exposed(root, files):
        raise LanememError(
            f"{name} is {lesson['visibility']}, and git would commit its files. "
            f"Have git ignore: {', '.join(files)}"
        )
    for file in files:
        is_where_it_came_from = file.startswith(_OWN_FOLDER) and lesson["source"] == "import"
        if _is_written_by_people(root / file) and not is_where_it_came_from:
            raise LanememError(f"{file} holds a skill that lanemem did not write. Move it away first.")
    _write(session, root, lesson, files)
    catalog.change(session, lesson, approved=fingerprint(lesson["text"]))
    return {"name": name, "files": files}


def publish(session: Session) -> None:
    """After lessons have changed: remove the skills of retired ones, and refresh the workspace."""
    composted = catalog.listed(session, placement=lessons.COMPOST)
    retired = {lesson["name"] for lesson in composted if lesson["approved"]}
    if retired:
        _remove(Path(session.settings.home.workspace()), retired)
    rendering.refresh(session)


def install_approved(session: Session) -> None:
    """For a client that was connected later."""
    root = Path(session.settings.home.workspace())
    for lesson in _procedures(session):
        if _state(lesson) == "approved" and lesson["visibility"] == "team":
            _write(session, root, lesson, _files(root, lesson))


def _procedures(session: Session) -> list[Lesson]:
    """Those that were seen twice, or imported."""
    found = []
    for lesson in catalog.listed(session):
        if lesson["procedure"] and (lesson["cites"] > 1 or lesson["source"] == "import"):
            found.append(lesson)
    return found


def _state(lesson: Lesson) -> str:
    if not lesson["approved"]:
        return "proposed"
    if lesson["approved"] == fingerprint(lesson["text"]):
        return "approved"
    return "changed"


def _name(lesson: Lesson) -> str:
    """Clients take only lower-case letters, digits and hyphens."""
    plain = re.sub(r"[^a-z0-9]+", "-", slug(lesson["name"])).strip("-")
    if plain in ("", "lanemem"):
        return f"skill-{fingerprint(lesson['name'])[:6]}"
    return plain


def _files(root: Path, lesson: Lesson) -> list[str]:
    """One in the workspace, and one for each client that is connected."""
    files = []
    for folder in FOLDERS:
        if folder == _OWN_FOLDER or (root / folder / "lanemem").is_dir():
            files.append(f"{folder}/{_name(lesson)}/SKILL.md")
    return files


def _is_written_by_people(path: Path) -> bool:
    if not path.exists():
        return False
    return bool(sections.written_by_people(path.read_text("utf-8", "replace")).strip())


def _write(session: Session, root: Path, lesson: Lesson, files: list[str]) -> None:
    description = json.dumps(one_line(lesson["text"], 300), ensure_ascii=False)
    content = f"---\nname: {_name(lesson)}\ndescription: {description}\n---\n\n{lesson['text']}"
    wanted = [Section(f"{lesson['ref']}/{lesson['name']}", content)]
    with_skill = partial(sections.merged, heading="", wanted=wanted, may_remove=True)
    with layout.lock(session.settings.home):
        layout.note(session.settings.home, root, is_rendered=True)
        for file in files:
            sections.change(str(root / file), with_skill)


def _remove(root: Path, names: set[str]) -> None:
    """A section's key is the lesson's ref, a slash, and its name."""
    without_skills = partial(sections.without, is_unwanted=lambda found: found.key.partition("/")[2] in names)
    for folder in FOLDERS:
        for path in (root / folder).glob("*/SKILL.md"):
            sections.change(str(path), without_skills)
