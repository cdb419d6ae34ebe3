"""Taking in what has changed in the repository, for a read that has noticed a change."""

from __future__ import annotations

from lanemem import files
from lanemem.access import following
from lanemem.access.session import Session
from lanemem.config import Settings
from lanemem.data.reports import ImportTally
from lanemem.errors import LanememError, TryLater, describe
from lanemem.identity import MAIN

# A first import can hold the lock for long, and a read does not need its end.
_SECONDS_FOR_HISTORY = 1.0


def update(settings: Settings, root: str, *, shared_files: bool, history: bool) -> str | None:
    """Return the reason if something is still missing. The read goes on in any case."""
    # What the repository says is the same for all, whoever happens to look.
    nobodys = settings.replaced(agent=MAIN, run=None, lane=None, user=None, app=None, audience="direct")
    nobodys.no_memory = False
    try:
        settings.home.make()
        with Session(nobodys, follows_repository=False) as session:
            if shared_files:
                _update_shared_files(session, root)
            if history:
                _update_history(session, root)
    except (LanememError, OSError) as error:
        return f"what has changed in the repository could not be taken in: {describe(error)}"
    return None


def _update_shared_files(session: Session, root: str) -> None:
    from lanemem.data.sharing import reading

    lock = files.Lock(session.settings.home.shared_lock)
    if not lock.acquire(session.settings["recall.wait"]):
        raise TryLater(f"process {lock.holder()} is still reading the shared files.")
    try:
        reading.take_in(session, root)
    finally:
        lock.release()


def _update_history(session: Session, root: str) -> None:
    from lanemem.data.history.importing import History

    home = session.settings.home
    lock = files.Lock(home.history_lock)
    if not lock.acquire(min(session.settings["recall.wait"], _SECONDS_FOR_HISTORY)):
        return
    stamp = following.stamp_of_head(root)
    try:
        if files.read_state(home.history_state).get("stamp") != stamp:
            History(session, root, ImportTally()).take_new()
    except TryLater:
        raise
    except LanememError:
        # Git would fail again, so the next try waits for the next commit.
        files.write_state(home.history_state, files.read_state(home.history_state) | {"stamp": stamp})
        raise
    finally:
        lock.release()
