"""The format of a shared file: the memory's text, under front matter that is all optional."""

from __future__ import annotations

import hashlib
import re
from typing import NamedTuple, cast

from lanemem import file_paths, limits, times
from lanemem.data import front_matter
from lanemem.errors import LanememError, UsageError
from lanemem.memory.hits import HitFields, SolvedError, with_title
from lanemem.memory.kinds import DAILY_LOG, INBOX
from lanemem.memory.language import likeness
from lanemem.redaction import redact

_KIND_IF_NONE = "context"
_WORDS_IN_KIND = 3
_WORDS_IN_NAME = 6
# They say where a memory stands in its own home.
_LOCAL_TAGS = (DAILY_LOG, INBOX)
_CONFLICT_MARKERS = ("\n<<<<<<< ", "\n=======", "\n>>>>>>> ")
_FENCED = re.compile(r"(?ms)^```.*?^```")


class MemoryFile(NamedTuple):
    # The ref that it has in its author's home. Empty in a file that a person wrote.
    identity: str
    kind: str
    title: str
    text: str
    paths: list[str]
    tags: list[str]
    at: int | None
    app: str
    is_external: bool
    solved_error: SolvedError | None

    @classmethod
    def of(cls, hit: HitFields) -> MemoryFile:
        """Its secrets are masked again, since the patterns may have improved since it was stored."""
        solved = None
        if "solved_error" in hit:
            parts = cast(dict[str, list[str]], hit["solved_error"])
            solved = cast(SolvedError, {part: list(map(redact, lines)) for part, lines in parts.items()})
        return cls(
            identity=hit["ref"],
            kind=hit["kind"],
            title=redact(hit["title"]),
            text=redact(hit["text"]),
            paths=list(map(redact, hit["paths"])),
            tags=[redact(tag) for tag in hit["tags"] if tag not in _LOCAL_TAGS],
            at=times.parse(hit["at"]),
            app=hit["app"] or "",
            is_external=hit["origin"] == "external",
            solved_error=solved,
        )

    @classmethod
    def parse(cls, source: str) -> MemoryFile:
        """What else the front matter claims, such as a person's origin or a ref to replace, is not read."""
        if "\0" in source:
            raise LanememError("it is not text.")
        outside_code = "\n" + _FENCED.sub("", source)
        if all(marker in outside_code for marker in _CONFLICT_MARKERS):
            raise LanememError("it has the markers of a merge conflict.")
        front, body = front_matter.split(source)
        if not body.strip():
            raise LanememError("it has no text.")
        if front.text("visibility").lower() in ("personal", "private") or front.text("user"):
            raise LanememError("it says that it is not for the whole team.")
        text = body.strip("\n")
        if front.text("id"):  # The text may itself end in a line break.
            text = body.lstrip("\n").removesuffix("\n")
        paths = map(file_paths.tidied, (front.items("paths") or front.items("path"))[: limits.PATHS])
        return cls(
            identity=front.text("id"),
            kind=_kind(front.text("kind")),
            title=front.text("title"),
            text=text,
            paths=[path for path in paths if path],
            tags=[tag for tag in front.items("tags") if tag not in _LOCAL_TAGS],
            at=_moment(front.text("date")),
            app=front.text("app"),
            is_external=front.text("origin") == "external",
            solved_error=_solved_error(front.inner("solved_error")),
        )

    @property
    def name(self) -> str:
        """Its first words for people, and a digest, so that two memories never get the same."""
        words = likeness.slug(with_title(self.title, self.text), _WORDS_IN_NAME) or "memory"
        digest = hashlib.sha256(f"{self.identity} {self.text}".encode()).hexdigest()
        return f"{words}-{digest[:8]}.md"

    def says_the_same_as(self, other: MemoryFile) -> bool:
        return self._meaning() == other._meaning()

    def _meaning(self) -> tuple[object, ...]:
        text = self.text.replace("\r\n", "\n").strip()
        return text, _kind(self.kind), self.title.strip(), self.paths, self.tags, self.app, self.solved_error

    def rendered(self) -> str:
        fields: dict[str, object] = {"id": self.identity, "kind": self.kind}
        if self.at is not None:
            fields["date"] = times.to_iso(self.at - self.at % times.SECOND)
        if self.title:
            fields["title"] = self.title
        fields["paths"] = self.paths
        if self.tags:
            fields["tags"] = self.tags
        if self.app:
            fields["app"] = self.app
        if self.is_external:
            fields["origin"] = "external"
        if self.solved_error:
            fields["solved_error"] = {part: lines for part, lines in self.solved_error.items() if lines}
        return front_matter.joined(fields, self.text)


def _kind(written: str) -> str:
    """One short word, since it stands in a hit's heading, where "said by the owner" means something."""
    words = re.findall(r"[\w.:/-]+", written.lower())
    return "-".join(words[:_WORDS_IN_KIND]) or _KIND_IF_NONE


def _moment(written: str) -> int | None:
    """A date that cannot be read costs only the date."""
    try:
        return times.parse(written)
    except UsageError:
        return None


def _solved_error(front: front_matter.FrontMatter) -> SolvedError | None:
    if not front.items("key_lines"):
        return None
    return SolvedError(
        key_lines=front.items("key_lines"),
        passed=front.items("passed"),
        changed=front.items("changed"),
        ran=front.items("ran"),
        diff=front.items("diff"),
    )
