"""A lane's own copy of `cron-inbox.md`: its entries go to main, and never into a commit."""

from __future__ import annotations

import os
from collections import Counter

from lanemem import files, limits, text, zones
from lanemem.client.session import Session
from lanemem.lanes.history import records
from lanemem.lanes.lane import Lane
from lanemem.lanes.repository import committing
from lanemem.lanes.repository.git import Git
from lanemem.workspace import INBOX_FILE as FILE


async def take_in(lane: Lane, also_from: str | None) -> None:
    """For after an attempt, when nothing writes there any more.

    `also_from` is a commit that was merged in.
    """
    git, path = lane.git, lane.git.folder / FILE
    if not path.is_file() or not path.resolve().is_relative_to(git.folder.resolve()):
        return
    await committing.return_to(git, lane.branch)
    committed = await git.maybe("show", f"{lane.last_pass}:{FILE}")
    data = files.read_bytes(path, limits.WORKSPACE_FILE)
    if os.fsdecode(data).rstrip("\n") != committed:
        _send(lane, text.decode_exactly(data), text.decode_exactly(os.fsencode(committed or "")))
    if also_from is None:
        await _uncommit(git, lane.last_pass)
    if committed is None:
        await git("rm", "--quiet", "--force", "--cached", "--ignore-unmatch", "--", FILE)
        path.unlink()
    else:
        await git("checkout", "--quiet", lane.last_pass, "--", FILE)


def _send(lane: Lane, source: str, committed: str) -> None:
    from lanemem.workspace import inbox_text, intake  # Most lanes do without them.

    now, before = inbox_text.read(source), inbox_text.read(committed)
    old = Counter((entry.stamp, entry.title, entry.body) for entry in before.entries)
    entries = []
    for entry in now.entries:
        old[entry.stamp, entry.title, entry.body] -= 1
        entries += [entry] if old[entry.stamp, entry.title, entry.body] < 0 else []
    known = set(map(str.strip, before.kept.splitlines()))
    loose = [text.mended(line) for line in now.kept.splitlines() if line.strip() not in known]
    if any(line.strip("\ufeff -") and not line.startswith("# ") for line in loose):
        entries.append(inbox_text.Entry(None, lane.name, "Text without a heading", 2, loose))
    # An attempt that was cut off leaves its entries to the next, which must give them the same ids.
    judged = sum(
        attempt.outcome in (records.PASSED, records.FAILED, records.BLOCKED)
        for attempt in lane.record.attempts
    )
    with Session(lane.settings_for(None)) as session:
        zone = zones.local_zone(session.settings)
        name = f"{lane.context.run.id} {lane.name} {judged}"
        envelopes = [
            envelope
            for number, entry in enumerate(entries)
            for envelope in intake.envelopes_of(
                session, [entry], text.fingerprint(f"{name} {number} {entry}"), zone
            )
        ]
        if envelopes:
            session.send(*envelopes)


async def _uncommit(git: Git, last_pass: str) -> None:
    """Fold the agent's own commits, from the first that holds the file, into the one that we make."""
    commits = (await git("rev-list", "--first-parent", f"{last_pass}..HEAD", "--", FILE)).split()
    if commits:
        await git.maybe("reset", "--quiet", "--soft", f"{commits[-1]}^")
