"""A wrap's course: prepare, then save or cancel. Saving is one envelope, whose id the token gives."""

from __future__ import annotations

import os
from importlib import resources
from typing import Any

from lanemem import limits, times
from lanemem.access.session import Session
from lanemem.errors import LanememError, NotFound, UsageError
from lanemem.learning import catalog, judging
from lanemem.learning.judging import Judge, Verdict
from lanemem.learning.proposals import SECTIONS, Proposal
from lanemem.memory import visibility
from lanemem.memory.entries import associations, lessons
from lanemem.memory.hits import Record
from lanemem.memory.index import entries

# Each has its own place in the memories, so that a dream leaves a session's memories to its wrap.
SESSION, DREAM, RULES = "session", "dream", "rules"
PAGE = 200

_PAGE_BYTES = 400 * limits.KIB
_MOST_ASSOCIATIONS = 20


class Wraps:
    """One identity's wraps of one series."""

    def __init__(self, session: Session, series: str = SESSION) -> None:
        self._session, self._series = session, series
        self._me = session.settings.identity

    def _rows(self) -> list[Record]:
        rows, me = self._session.read("entries", kind="wrap", keys=[self._series]), self._me
        return [
            r
            for r in rows
            if (r["agent"], r["user"], r["app"], r["fields"].get("shared"))
            == (me.agent, me.user, me.app, me.shared)
        ]

    def cursors(self, rows: list[Record] | None = None) -> list[Record]:
        saved = (
            row["fields"]
            for row in (self._rows() if rows is None else rows)
            if row["fields"]["state"] == "saved"
        )
        return list(
            {cursor["agent"]: cursor for fields in saved for cursor in fields.get("cursors", ())}.values()
        )

    def _everyones_cursors(self) -> list[Record]:
        """A memory does not become fresh again by being cited under another agent's name."""
        rows = self._session.read("entries", kind="wrap", keys=[SESSION])
        saved = [
            cursor
            for row in rows
            if row["fields"]["state"] == "saved"
            for cursor in row["fields"].get("cursors", ())
        ]
        return _furthest(saved)

    def open_ones(self, rows: list[Record] | None = None) -> list[Record]:
        latest = {row["fields"]["token"]: row for row in (self._rows() if rows is None else rows)}
        return [row for row in latest.values() if row["fields"]["state"] == "open"]

    def unwrapped(self, everyone: bool, limit: int) -> list[Record]:
        narrowing = {"author": None if everyone else self._me.agent}
        request = self._session.request("unwrapped", limit, narrowing, cursors=self.cursors())
        return list(self._session.read(request.name, **request.arguments))

    def prepare(self, everyone: bool = False, limit: int = PAGE, page_bytes: int = _PAGE_BYTES) -> Record:
        found = self.unwrapped(everyone, min(limit, 5000))
        total, page, cursors = found[0]["total"] if found else 0, list[Record](), {}
        for memory in found:
            page_bytes -= len(memory["text"]) + 100
            if page and page_bytes < 0:
                break
            cursors[memory["agent"]] = {
                "agent": memory["agent"],
                "seq": memory.pop("seq"),
                "id": memory["id"],
            }
            page.append({key: value for key, value in memory.items() if key != "total"} | {"score": None})
        token, refs = os.urandom(16).hex(), [memory["ref"] for memory in page]
        self._session.enter(self._entry("open", token, cursors=list(cursors.values()), refs=refs))
        known = catalog.listed(self._session)
        return {
            "token": token,
            "memories": sorted(page, key=lambda memory: times.parse(memory["at"])),
            "remaining": total - len(page),
            "lessons": list(map(lessons.public, known)),
            "stale": [one["name"] for one in known if one["stale"] and one["placement"] == lessons.WORKING],
            "crystal_candidates": [one["name"] for one in known if lessons.is_crystal_candidate(one)],
            "associations": catalog.links(self._session)[:_MOST_ASSOCIATIONS],
            "continuity": self.sections(),
            "instructions": resources.files(__package__).joinpath("instructions.md").read_text("utf-8"),
        }

    def sections(self) -> Record:
        """The latest of each section. Written behind other walls, they are another conversation's."""
        rows, me = self._session.read("entries", kind="continuity", keys=[self._me.agent]), self._me
        found = dict.fromkeys(SECTIONS, "") | {"at": None}
        for row in rows:
            if (row["user"], row["app"]) == (me.user, me.app):
                found |= {name: row["fields"][name] for name in SECTIONS if name in row["fields"]} | {
                    "at": row["at"]
                }
        return found

    def save(self, proposal: Proposal, must_accept: bool = False) -> Record:
        """With `must_accept`, a proposal whose edits all fail is refused, and the wrap stays open."""
        rows = self._rows()
        opened = self._opened(proposal, rows)
        cursors = self.cursors(rows)
        verdicts = self.judge(proposal, cursors + self._everyones_cursors())
        if (
            must_accept
            and verdicts
            and not any(verdict.entry or not verdict.problems for verdict in verdicts)
        ):
            codes = sorted({code for verdict in verdicts for code in verdict.problems})
            raise LanememError(f"none of the proposed lessons was accepted: {', '.join(codes)}.")
        more = []
        if proposal.sections:
            seen_by = "team" if self._me.shared else "private"
            more.append(
                entries.entry(
                    "continuity", self._me.agent, self._me, seen_by, wrap=opened["token"], **proposal.sections
                )
            )
        return self.commit(
            opened["token"],
            verdicts,
            [*cursors, *opened.get("cursors", ())],
            proposal.affect,
            more,
        )

    def judge(self, proposal: Proposal, cursors: list[Record], is_ours: bool = False) -> list[Verdict]:
        known, edits = catalog.listed(self._session, retired=True), judging.merged(proposal.edits)
        cited = {ref for edit in edits for ref, _ in edit.evidence}
        cited |= {citation["ref"] for one in known if not is_ours for citation in one["evidence"]}
        sources = self._session.read("sources", refs=sorted(cited), cursors=cursors)
        verdicts = Judge(self._me, known, sources, is_ours).judge(edits)
        named = {verdict.name for verdict in verdicts}
        proven = (
            one
            for one in known
            if one["placement"] == lessons.WORKING and one["level"] > 1 and proposal.is_whole
        )
        return verdicts + [
            Verdict(one["name"], one, problems={"dropped": []}) for one in proven if one["name"] not in named
        ]

    def commit(
        self,
        token: str,
        verdicts: list[Verdict],
        cursors: list[Record],
        affect: Record | None = None,
        more: list[Record] | None = None,
    ) -> Record:
        changes = [
            verdict.entry | {"fields": verdict.entry["fields"] | {"wrap": token}}
            for verdict in verdicts
            if verdict.entry
        ]
        links = [self._link(verdict, affect) for verdict in verdicts if len(verdict.together) > 1]
        problems = [code for verdict in verdicts for code in verdict.problems]
        self._end(
            "saved",
            token,
            [*changes, *links, *(more or [])],
            cursors=_furthest(cursors),
            problems=problems,
            affect=affect,
        )
        now = {lessons.lineage_of(one): one for one in catalog.listed(self._session, retired=True)}
        return {
            "token": token,
            "lessons": [_result(verdict, now) for verdict in verdicts],
            "associations": len(links),
        }

    def cancel(self) -> int:
        """Return how many wraps were open."""
        tokens = [row["fields"]["token"] for row in self.open_ones()]
        for one in tokens:
            self._end("cancelled", one, [])
        return len(tokens)

    def status(self) -> Record:
        rows = self._rows()
        opened = [
            {"token": r["fields"]["token"], "at": r["at"], "memories": len(r["fields"].get("refs", ()))}
            for r in self.open_ones(rows)
        ]
        saved = [row["at"] for row in rows if row["fields"]["state"] == "saved"]
        waiting = {
            name: sum(m["total"] for m in self.unwrapped(everyone, 1))
            for name, everyone in (("unwrapped", False), ("unwrapped_of_all", True))
        }
        return {"open": opened, "saved": len(saved), "last": saved[-1] if saved else None, **waiting}

    def _opened(self, proposal: Proposal, rows: list[Record]) -> Record:
        opened = {row["fields"]["token"]: row["fields"] for row in self.open_ones(rows)}
        if proposal.token is None and not proposal.is_document:
            raise UsageError("the wrap has no token. Give the one that `lanemem wrap prepare` printed.")
        token = proposal.token or next(reversed(opened), "")
        if token not in opened:
            is_spent = any(row["fields"]["token"] == token for row in rows)
            raise (
                _spent()
                if is_spent
                else NotFound(
                    f"{self._me.agent} has no open wrap with that token. Run `lanemem wrap prepare`."
                )
            )
        return dict(opened[token])

    def _end(self, state: str, token: str, more: list[Record], **fields: Any) -> None:
        """The store takes one event of this id. The nonce tells whose it was."""
        nonce = times.new_id()
        self._session.enter(self._entry(state, token, nonce=nonce, **fields), *more, id=f"wrap-{token}")
        if not any(row["fields"].get("nonce") == nonce for row in self._rows()):
            raise _spent()

    def _entry(self, state: str, token: str, **fields: Any) -> Record:
        return entries.entry(
            "wrap", self._series, self._me, state=state, token=token, shared=self._me.shared, **fields
        )

    def _link(self, verdict: Verdict, affect: Record | None) -> Record:
        sources = verdict.together[: associations.MOST_TOGETHER]
        fields = {
            "refs": [source["ref"] for source in sources],
            "gain": associations.gain(affect["intensity"] if affect else 0),
        }
        seen_by = visibility.strictest(source["visibility"] for source in sources)
        walls = {
            key: next(filter(None, (source[key] for source in sources)), None) for key in ("user", "app")
        }
        return (
            entries.entry(
                "link", times.new_id(), self._me, seen_by, affect=affect and affect["tag"], **fields
            )
            | walls
        )


def _furthest(cursors: list[Record]) -> list[Record]:
    """One for each store."""
    return list({one["agent"]: one for one in sorted(cursors, key=lambda one: one["seq"])}.values())


def _result(verdict: Verdict, now: dict[lessons.Lineage, Record]) -> Record:
    whose = (
        lessons.lineage(verdict.entry)
        if verdict.entry
        else verdict.before and lessons.lineage_of(verdict.before)
    )
    lesson = now.get(whose, {}) if whose else {}
    notes = [
        judging.PROBLEMS[code] + (f": {', '.join(subjects)}" if subjects else "")
        for code, subjects in verdict.problems.items()
    ]
    return {
        "name": verdict.name,
        "level": lesson.get("level", 0),
        "placement": lesson.get("placement"),
        "problems": list(verdict.problems),
        "notes": notes,
    }


def _spent() -> LanememError:
    return LanememError(
        "that token is spent: its wrap was saved or cancelled. Run `lanemem wrap prepare` for a new one."
    )
