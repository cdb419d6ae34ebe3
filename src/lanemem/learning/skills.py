"""Procedures that become skills. Clients obey a skill, so nothing is written before a person approves it."""

from __future__ import annotations

import json
import os
import re
from functools import partial
from pathlib import Path

from lanemem import children
from lanemem.access.session import Session
from lanemem.clients import wiring
from lanemem.errors import LanememError
from lanemem.learning import catalog
from lanemem.memory.entries import lessons
from lanemem.memory.hits import Record
from lanemem.memory.language.likeness import slug
from lanemem.text import fingerprint, one_line
from lanemem.workspace import layout, rendering, sections
from lanemem.workspace.sections import Section

FOLDERS = ("memory/skills", *wiring.SKILL_FOLDERS.values())


def listed(session: Session) -> list[Record]:
    """Each with its `state`: proposed, approved, or changed since it was approved."""
    return [
        one | {"state": _state(one)}
        for one in catalog.listed(session)
        if one["procedure"] and (one["cites"] > 1 or one["source"] == "import")
    ]


def _state(lesson: Record) -> str:
    if not lesson["approved"]:
        return "proposed"
    return "approved" if lesson["approved"] == fingerprint(lesson["text"]) else "changed"


def approve(session: Session, name: str) -> list[str]:
    """Return the files that hold the skill."""
    if os.environ.get(children.SUPERVISED) or os.environ.get(children.JOB):
        raise LanememError("a skill is for a person to approve, and not for a lane or a job.")
    lesson, home = catalog.find(session, name), session.settings.home
    if not any(one["name"] == lesson["name"] for one in listed(session)):
        raise LanememError(
            f"{name} is not a procedure that was seen twice. `lanemem skill list` shows those."
        )
    root = Path(home.workspace())
    names = _files(root, lesson)
    if (
        lesson["visibility"] != "team"
        and layout.exposed(root, names)
        and not session.settings["workspace.allow_tracked"]
    ):
        raise LanememError(
            f"{name} is {lesson['visibility']}, and git would commit its files. "
            f"Have git ignore: {', '.join(names)}"
        )
    for file in names:
        if (root / file).exists() and sections.written_by_people(
            (root / file).read_text("utf-8", "replace")
        ).strip():
            if file.startswith(FOLDERS[0]) and lesson["source"] == "import":
                continue
            raise LanememError(f"{file} holds a skill that lanemem did not write. Move it away first.")
    _write(session, root, lesson, names)
    catalog.change(session, lesson, approved=fingerprint(lesson["text"]))
    return names


def publish(session: Session) -> None:
    """After lessons have changed: remove the skills of retired ones, and refresh the workspace."""
    retired = {one["name"] for one in catalog.listed(session, placement=lessons.COMPOST) if one["approved"]}
    root = Path(session.settings.home.workspace())
    for path in (path for folder in FOLDERS if retired for path in (root / folder).glob("*/SKILL.md")):
        sections.change(
            str(path),
            partial(sections.without, is_unwanted=lambda found: found.key.partition("/")[2] in retired),
        )
    rendering.refresh(session)


def install_approved(session: Session) -> None:
    """For a client that was connected later."""
    root = Path(session.settings.home.workspace())
    for lesson in listed(session):
        if lesson["state"] == "approved" and lesson["visibility"] == "team":
            _write(session, root, lesson, _files(root, lesson))


def _name(lesson: Record) -> str:
    """Clients take only lower-case letters, digits and hyphens."""
    plain = re.sub(r"[^a-z0-9]+", "-", slug(lesson["name"])).strip("-")
    return plain if plain not in ("", "lanemem") else f"skill-{fingerprint(lesson['name'])[:6]}"


def _files(root: Path, lesson: Record) -> list[str]:
    connected = [folder for folder in FOLDERS[1:] if (root / folder / "lanemem").is_dir()]
    return [f"{folder}/{_name(lesson)}/SKILL.md" for folder in (FOLDERS[0], *connected)]


def _write(session: Session, root: Path, lesson: Record, names: list[str]) -> None:
    description = json.dumps(one_line(lesson["text"], 300), ensure_ascii=False)
    content = f"---\nname: {_name(lesson)}\ndescription: {description}\n---\n\n{lesson['text']}"
    wanted = [Section(f"{lesson['ref']}/{lesson['name']}", content)]
    with layout.lock(session.settings.home):
        layout.note(session.settings.home, root, is_rendered=True)
        for name in names:
            sections.change(
                str(root / name), partial(sections.merged, heading="", wanted=wanted, may_remove=True)
            )
