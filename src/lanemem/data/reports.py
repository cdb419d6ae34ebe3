"""What the operations on the data answer. Apart from them, so that naming a type loads none of their code."""

from typing import NamedTuple, NotRequired, TypedDict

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


class ImportReport(TypedDict):
    formats: list[str]
    # How many of each kind of thing were new.
    imported: dict[str, int]
    already_there: int
    skipped: list[Skipped]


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
