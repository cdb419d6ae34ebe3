"""A lane's own copy of `cron-inbox.md`: its entries go to main, and never into a commit."""

from __future__ import annotations

import os
from collections import Counter

from lanemem import files, limits, text, zones
from lanemem.access.session import Session
from lanemem.git import index, paths
from lanemem.lanes.lane import Lane
from lanemem.workspace import INBOX_FILE


def places(lane: Lane) -> list[str]:
    """At the root, and in the folder where the agent works."""
    return list(dict.fromkeys([INBOX_FILE, os.path.join(lane.context.record.folder, INBOX_FILE)]))


async def take_in(lane: Lane) -> None:
    """For after an attempt, when nothing writes there any more."""
    git = lane.worktree.git
    for place in places(lane):
        path = git.folder / place
        if not (paths.is_plain_file(path) and paths.is_reached_directly(git.folder, place)):
            continue
        entry = await index.entry_in(git, lane.last_pass, place)
        committed = await index.as_checked_out(git, place, entry) if entry else b""
        data = files.read_bytes(path, limits.WORKSPACE_FILE)
        if data != committed:
            _send(lane, text.decode_exactly(data), text.decode_exactly(committed))
        await index.set_entries(git, {place: entry})
        if entry:
            path.write_bytes(committed)
        else:
            path.unlink()


def _send(lane: Lane, source: str, committed: str) -> None:
    from lanemem.workspace import inbox_text, intake  # Most lanes do without them.

    now, before = inbox_text.read(source), inbox_text.read(committed)
    old = Counter((entry.stamp, entry.title, entry.body) for entry in before.entries)
    entries = []
    for entry in now.entries:
        key = (entry.stamp, entry.title, entry.body)
        if old[key]:
            old[key] -= 1
        else:
            entries.append(entry)
    known = set(map(str.strip, before.kept.splitlines()))
    loose = [text.mended(line) for line in now.kept.splitlines() if line.strip() not in known]
    if any(line.strip("\ufeff -") and not line.startswith("# ") for line in loose):
        entries.append(inbox_text.Entry(None, lane.name, "Text without a heading", 2, loose))
    # An attempt that was cut off leaves its entries to the next, which must give them the same ids.
    judged = lane.record.counted_attempts
    with Session(lane.settings_for(None)) as session:
        zone = zones.local_zone(session.settings)
        name = f"{lane.context.run.id} {lane.name} {judged}"
        envelopes = []
        for number, entry in enumerate(entries):
            entry_name = text.fingerprint(f"{name} {number} {entry}")
            envelopes += intake.envelopes_of(session, [entry], entry_name, zone)
        if envelopes:
            session.send(*envelopes)
