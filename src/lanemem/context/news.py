"""News: what other lanes and agents have stored since a session last looked."""

from typing import NamedTuple

from lanemem import times
from lanemem.access.reads import Reads
from lanemem.context.session_state import SessionState
from lanemem.memory.hits import HitFields
from lanemem.memory.language import topics
from lanemem.text import fingerprint

MOST_LISTED = 10
_MOST_SIFTED = 100


class News(NamedTuple):
    hits: list[HitFields]
    # With those that were not read.
    total: int
    # Where the session stands once these are told. None if it is to stay where it is.
    cursors: dict[str, int] | None


NONE = News([], 0, None)


def latest(reads: Reads, state: SessionState, limit: int = MOST_LISTED, laneless: bool = False) -> News:
    """What came since the session's last news. At first, that of the last day in this run."""
    if state.cursors is None:
        since = times.to_iso(times.now() - times.DAY)
        answer = reads.news(limit, {}, laneless, since=since, run=reads.settings.identity.run)
    else:
        answer = reads.news(limit, state.cursors, laneless)
    return News(answer.value["hits"], answer.value["total"], answer.value["cursors"])


def skipped(reads: Reads) -> News:
    """Nothing, but the place from which later news will count."""
    return News([], 0, reads.end_of_news())


def relevant(reads: Reads, state: SessionState, laneless: bool) -> News:
    """News that is beside the point now is kept a while, in case the topic turns to it."""
    if state.cursors is None and not (state.topic or state.files):
        return skipped(reads)  # Nothing is relevant to a session that is about nothing yet.
    news = latest(reads, state, _MOST_SIFTED, laneless)
    hits = [hit for hit in news.hits if _is_relevant(hit, state)]
    may_wait = state.cursors is not None and news.total < _MOST_SIFTED // 2
    if may_wait and len(hits) < len(news.hits):
        return News(hits, len(hits), None)
    return News(hits, len(hits), news.cursors)


def _is_relevant(hit: HitFields, state: SessionState) -> bool:
    for path in hit.get("paths", []):
        if fingerprint(path) in state.files:
            return True
    return topics.is_about(" ".join((hit["title"], *hit["tags"], hit["text"])), state.topic)
