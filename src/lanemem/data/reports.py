"""What the operations on the data answer. Apart from them, so that naming a type loads none of their code."""

from collections import Counter
from typing import NamedTuple, NotRequired, TypedDict

from lanemem.memory.kinds import COMMIT
from lanemem.queue.envelope import Envelope
from lanemem.text import one_line

_MOST_EXAMPLES = 50
# How many `import --git` takes, unless it is told otherwise.
NEWEST_COMMITS = 5000

DRY_RUN = "dry-run"
# No read shows it, but a reader still holds the old pages. A later drain finishes the scrub.
HIDDEN = "hidden"
ERASED = "erased"


class Preview(NamedTuple):
    """What a `forget` or a `prune` is about to erase."""

    counts: dict[str, int]
    # Names and texts: some of the rows, and some of what was derived from them.
    examples: list[tuple[str, str]]


class Erasure(TypedDict):
    # DRY_RUN, HIDDEN or ERASED.
    state: str
    # How many memories, captures, messages, lessons, loops, posts and continuities.
    forgotten: dict[str, int]
    # The first thousand.
    refs: list[str]
    # Where the text may still be.
    out_of_reach: list[str]
    # How many went too. A dry run does not look.
    dead_letters: NotRequired[int]


class Skipped(TypedDict):
    count: int
    reason: str
    # Where in the source it first came up.
    first: str


class Example(TypedDict):
    kind: str
    # The start of its text.
    text: str


class ImportReport(TypedDict):
    formats: list[str]
    # How many of each kind of thing were new.
    imported: dict[str, int]
    already_there: int
    skipped: list[Skipped]
    dry_run: bool
    # Of a dry run: the first memories that would come in.
    examples: list[Example]


class ImportTally:
    """What an import has taken and passed over so far."""

    def __init__(self, is_dry_run: bool = False) -> None:
        self.is_dry_run = is_dry_run
        self.formats: list[str] = []
        self.taken: Counter[str] = Counter()
        self.known = 0
        # By their reasons.
        self._skipped: dict[str, Skipped] = {}
        self._examples: list[Example] = []

    def take(self, what: str, envelope: Envelope) -> None:
        self.taken[what] += 1
        self.show(envelope)

    def show(self, envelope: Envelope) -> None:
        if self.is_dry_run and envelope.op == "add" and len(self._examples) < _MOST_EXAMPLES:
            body = envelope.body
            text = body["text"]
            if body["kind"] == COMMIT:
                text = text.partition("\n")[0]
            if body["title"] not in text[:500]:
                text = f"{body['title']}: {text}"
            self._examples.append(Example(kind=body["kind"], text=one_line(text, 300)))

    def skip(self, where: str, reason: str, count: int = 1) -> None:
        skipped = self._skipped.setdefault(reason, Skipped(count=0, reason=reason, first=where))
        skipped["count"] += count

    def report(self) -> ImportReport:
        return ImportReport(
            formats=list(dict.fromkeys(self.formats)),
            imported={what: number for what, number in self.taken.items() if number},
            already_there=self.known,
            skipped=list(self._skipped.values()),
            dry_run=self.is_dry_run,
            examples=self._examples,
        )


class Manifest(TypedDict):
    """What a backup says of itself."""

    format: int
    # The version that made it.
    lanemem: str
    at: str
    stores: list[str]
    memories: int


class Backup(Manifest):
    path: str


class SharedFile(TypedDict):
    ref: str
    # From the root of the checkout.
    file: str
    # created, updated or unchanged.
    action: str


class Candidate(TypedDict):
    ref: str
    kind: str
    text: str
    # What speaks for it.
    why: str
