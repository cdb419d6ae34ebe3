"""The home: where it is, and what lies where in it."""

from __future__ import annotations

import os
import stat

from lanemem import files
from lanemem.errors import LanememError, UsageError, describe
from lanemem.identity import fold_name

# Where a checkout keeps the memories that its team shares.
SHARED_FOLDER = ".agents/memory"

_IN_REPOSITORY = "/.git/lanemem"
_STORE_SUFFIX = ".sqlite"

# How forgotten text leaves a file that may hold some. `forget` writes over it wherever it finds it:
MASKED = "masked"
# The file has a format that masking would break, so `forget` or the drain has a step for it:
CLEARED = "cleared"


class HomeFile:
    """A file or folder of the home. As an attribute of a `Home`, it reads as its path there.

    What `is_derived` describes the present stores, so `restore` deletes it. `text` is MASKED or CLEARED
    for what may hold the text of a memory. A folder's declaration covers all that is in it.
    """

    def __init__(
        self, name: str, *, is_backed_up: bool = False, is_derived: bool = False, text: str | None = None
    ) -> None:
        self.name = name
        self.is_backed_up = is_backed_up
        self.is_derived = is_derived
        self.text = text

    def __set_name__(self, owner: type, attribute: str) -> None:
        self._attribute = attribute

    def __get__(self, home: Home, owner: type) -> str:
        path = home.join(self.name)
        setattr(home, self._attribute, path)  # As `cached_property` does, since each read needs a dozen.
        return path

    def covers(self, name: str) -> bool:
        """Whether a path, counted from the home, is this file, SQLite's log of it, or in this folder."""
        if name in (self.name, f"{self.name}-wal", f"{self.name}-shm"):
            return True
        return name.startswith(f"{self.name}/")


class Home:
    """A home, and the folder in which its project was opened. With no folder, that is the current one."""

    config = HomeFile("config.toml", is_backed_up=True)
    config_cache = HomeFile("config.cache")
    config_lock = HomeFile("config.lock")

    queue = HomeFile("queue.jsonl", text=CLEARED)
    # Captures, and notes of which memories were read. They are not worth a sync, or a drain of their own.
    lazy_queue = HomeFile("queue.lazy.jsonl", text=CLEARED)
    segments = HomeFile("queue/segments", text=CLEARED)
    offsets = HomeFile("queue/offsets.json")
    waiting = HomeFile("queue/waiting", is_backed_up=True, text=CLEARED)
    # Lines that were forwarded to Redis, until the owner confirms them.
    unconfirmed = HomeFile("queue/unconfirmed", text=CLEARED)
    dead_letters = HomeFile("queue/dead", is_backed_up=True, text=CLEARED)
    drain_lock = HomeFile("drain.lock")
    last_drain = HomeFile("drain.json")

    stores = HomeFile("stores", is_backed_up=True, text=CLEARED)
    index = HomeFile("index.sqlite", is_derived=True, text=CLEARED)
    vectors = HomeFile("vectors.sqlite", is_derived=True, text=CLEARED)
    vectors_lock = HomeFile("vectors.lock")
    # The last link of each audit chain.
    heads = HomeFile("heads", is_derived=True)
    # Each agent's spelling.
    names = HomeFile("names", is_derived=True)
    # Names the databases that still hold traces of what was forgotten.
    scrubs = HomeFile("scrubs", is_derived=True)
    # Where a backup is unpacked and checked. `restore` itself removes it.
    restoring = HomeFile("restoring", text=CLEARED)

    # Who owned the Redis namespace when this home last asked.
    owner_status = HomeFile("redis.json")
    redis_token = HomeFile("redis.token")
    # The name under which Redis follows the unconfirmed lines.
    redis_series = HomeFile("redis.series")
    forwarder_lock = HomeFile("redis.forwarder.lock")
    # Exists while lines that this home forwarded may still be in the stream.
    in_flight = HomeFile("redis.in-flight")

    # What was cut out of the inbox file and is not yet queued.
    inbox = HomeFile("inbox", text=CLEARED)
    inbox_state = HomeFile("inbox/state.json", text=MASKED)
    inbox_lock = HomeFile("inbox.lock")
    inbox_owed = HomeFile("inbox.owed")
    inbox_notified = HomeFile("inbox.notified")
    cron = HomeFile("cron", is_backed_up=True)
    heartbeat_state = HomeFile("heartbeat.json", is_backed_up=True)
    heartbeat_lock = HomeFile("heartbeat.lock")
    workspace_state = HomeFile("workspace.json", is_backed_up=True)
    workspace_lock = HomeFile("workspace.lock")

    # How far git's history has been imported, and checksums by which a rewritten commit is known.
    history_state = HomeFile("history.json", is_backed_up=True, is_derived=True)
    history_ledger = HomeFile("history.ledger", is_backed_up=True, is_derived=True)
    history_lock = HomeFile("history.lock")
    # How the shared files looked when they were last read, and which of them could not be.
    shared_state = HomeFile("shared.json", is_backed_up=True, is_derived=True)
    shared_lock = HomeFile("shared.lock")

    dream_state = HomeFile("dream.json", text=MASKED)
    dream_lock = HomeFile("dream.lock")
    # Names the sessions that have ended, whose transcripts the next dream reads.
    ended_sessions = HomeFile("dream.sessions")

    # What each session of a client has been told.
    sessions = HomeFile("sessions", is_derived=True)
    # The paths that each agent has edited in the last minutes.
    recent_edits = HomeFile("edits", is_derived=True, text=MASKED)
    # How each lane left the code that its notes speak of, as fingerprints.
    lane_marks = HomeFile("marks", is_backed_up=True)
    # Each agent's latest failures, and what it has done since. `forget` removes them.
    failures = HomeFile("failures", is_derived=True, text=CLEARED)
    # How often memory spoke, and what agents opened.
    accounts = HomeFile("accounts", is_backed_up=True)
    # A file for each client, whose time says when a hook of that client last fired.
    hooks_fired = HomeFile("fired")
    hooks_log = HomeFile("hooks.log", text=MASKED)
    older_hooks_log = HomeFile("hooks.log.1", text=MASKED)
    connections = HomeFile("connections.json", is_backed_up=True)

    # `forget` masks the rows and the .md, .log and .json files of each run that can have seen the text.
    runs = HomeFile("runs", is_backed_up=True, text=CLEARED)
    # What a runner is working on. Each is removed as its job ends.
    jobs = HomeFile("jobs", text=CLEARED)
    # Only in the scratch home of `stress`.
    stress_log = HomeFile("stress.log")

    def __init__(self, path: str | os.PathLike[str] | None = None, folder: str | None = None) -> None:
        self._folder = folder
        self._main_checkouts: dict[str | None, str] = {}
        if path is None:
            path = os.environ.get("LANEMEM_HOME")
        if path is None:
            self.path = _default_home()
        elif os.fspath(path).strip():
            self.path = os.path.abspath(os.path.expanduser(path))
        else:
            raise UsageError("the home is empty. Set LANEMEM_HOME to a folder, or unset it.")

    @classmethod
    def of_project(cls, root: str | os.PathLike[str] | None, path: str | os.PathLike[str] | None) -> Home:
        """A root that is named outranks a LANEMEM_HOME that is another repository's own."""
        if root is None:
            return cls(path, _current_folder())
        folder = os.path.realpath(os.path.expanduser(root))
        if not os.path.isdir(folder):
            raise UsageError(f"{os.fspath(root)} is no folder. Name the project's checkout.")
        if path is not None or "LANEMEM_HOME" in os.environ:
            home = cls(path, folder)
            if path is not None or home._repository_if_other(folder) is None:
                return home
        return cls(_home_around(folder), folder)

    @property
    def folder(self) -> str | None:
        """Where relative paths count from. None if the current folder has been removed."""
        return self._folder or _current_folder()

    def checkout(self) -> str | None:
        """The checkout whose code memories are about: the one around the folder, if it is of this project."""
        folder = self.folder
        if folder is None:
            return None
        return self._repository_if_other(folder) or _checkout_around(folder) or folder

    def nearest_checkout(self) -> str:
        """The checkout around the folder, or else the folder, even if the home is another repository's."""
        folder = self.folder
        if folder is None:
            return "."
        return _checkout_around(folder) or folder

    def _repository_if_other(self, folder: str) -> str | None:
        """The main checkout of the repository that holds this home, unless the folder is in that one."""
        if not self.path.endswith(_IN_REPOSITORY):
            return None
        own = self.path.removesuffix(_IN_REPOSITORY)
        around = _checkout_around(folder)
        if around is None:
            return own
        if around == own or _common_dir(_git_dir(around) or around) == _common_dir(f"{own}/.git"):
            return None
        return own

    def join(self, *parts: str) -> str:
        return os.path.join(self.path, *parts)

    def store(self, agent: str) -> str:
        return f"{self.stores}/{agent}{_STORE_SUFFIX}"

    def agents(self) -> list[str]:
        """The agents that have a store."""
        return files.names_in(self.stores, _STORE_SUFFIX)

    def workspace(self) -> str:
        """The main checkout, or else the folder around `.lanemem`, or else the project's folder."""
        given = start = self.folder
        known = self._main_checkouts.get(given)
        if known and os.path.exists(f"{known}/.git"):
            return known
        if start and self._folder is None:
            start = self._repository_if_other(start) or start
        around_home = os.path.dirname(self.path)
        folders = _upwards(start) if start else [around_home]
        for folder in folders:
            if git_dir := _git_dir(folder):
                self._main_checkouts[given] = _around_dot_git(_common_dir(git_dir)) or folder
                return self._main_checkouts[given]
        if checkout := _around_dot_git(around_home):
            return checkout
        if os.path.basename(self.path) == ".lanemem" and around_home in folders:
            return around_home
        return folders[0]

    def make(self) -> None:
        """Make the home if it is missing, and close it to other users."""
        try:
            files.make_folder(self.path)
            mode = os.stat(self.path).st_mode
            if mode & 0o077 and not mode & stat.S_ISVTX and self._holds_nothing_else():
                os.chmod(self.path, mode & 0o700)
        except OSError as error:
            raise LanememError(
                f"cannot use the home ({describe(error)}). Set LANEMEM_HOME to a folder that you own."
            ) from None

    def _holds_nothing_else(self) -> bool:
        """A folder that serves other purposes too keeps its mode; our files in it are private anyway."""
        own = {file.name.partition("/")[0] for file in HOME_FILES}
        for name in files.names_in(self.path):
            if name.removesuffix("-wal").removesuffix("-shm") not in own:
                return False
        return True

    def reserve_name(self, agent: str) -> None:
        """Refuse an agent whose store would be another's on a file system that ignores case."""
        folded = fold_name(agent)
        path = os.path.join(self.names, folded)
        if not os.path.exists(path):
            files.publish(path, self._stored_spelling(agent).encode(), replace=False)
        with open(path, encoding="utf-8") as file:
            known = file.read()
        if known != agent:
            raise UsageError(
                f"agent {agent!r} differs from {known!r} only by case. Use {known!r} or another name."
            )

    def _stored_spelling(self, agent: str) -> str:
        for name in self.agents():
            if fold_name(name) == fold_name(agent):
                return name
        return agent


HOME_FILES = [value for value in vars(Home).values() if isinstance(value, HomeFile)]


def global_home_path() -> str:
    """The home that follows its user to every project."""
    data = os.environ.get("XDG_DATA_HOME", "")
    if not os.path.isabs(data):
        data = os.path.expanduser("~/.local/share")
    return os.path.join(data, "lanemem")


def git_folders(checkout: str) -> tuple[str, str] | None:
    """A checkout's own git folder, and the one that it has in common with the others."""
    own = _git_dir(checkout)
    if own is None:
        return None
    return own, _common_dir(own)


def _default_home() -> str:
    if git_dir := os.environ.get("GIT_DIR"):
        return os.path.join(_common_dir(git_dir), "lanemem")
    return _home_around(os.getcwd())


def _current_folder() -> str | None:
    try:
        return os.getcwd()
    except FileNotFoundError:
        return None


def _checkout_around(folder: str) -> str | None:
    while not os.path.exists(f"{folder}/.git"):
        if folder == "/":
            return None
        folder = os.path.dirname(folder)
    return folder


def _home_around(start: str) -> str:
    folders = _upwards(start)
    for folder in folders:
        if git_dir := _git_dir(folder):
            return os.path.join(_common_dir(git_dir), "lanemem")
    for folder in folders:
        candidate = os.path.join(folder, ".lanemem")
        if os.path.isdir(candidate):
            return candidate
    return os.path.join(start, ".lanemem")


def _around_dot_git(git_dir: str) -> str | None:
    """None for a git folder by another name, such as a bare repository or a submodule's."""
    if os.path.basename(git_dir) == ".git":
        return os.path.dirname(git_dir)
    return None


def _upwards(start: str) -> list[str]:
    folders = [start]
    while (parent := os.path.dirname(folders[-1])) != folders[-1]:
        folders.append(parent)
    return folders


def _git_dir(folder: str) -> str | None:
    """Follow gitrepository-layout(5) by hand: starting git would double the time of `add`."""
    dot_git = os.path.join(folder, ".git")
    if os.path.isfile(dot_git):
        dot_git = os.path.join(folder, _first_line(dot_git).removeprefix("gitdir: "))
    if os.path.isfile(os.path.join(dot_git, "HEAD")):
        return dot_git
    for part_of_bare_repository in ("HEAD", "objects", "refs"):
        if not os.path.exists(os.path.join(folder, part_of_bare_repository)):
            return None
    return folder


def _common_dir(git_dir: str) -> str:
    pointer = os.path.join(git_dir, "commondir")
    if os.path.isfile(pointer):
        git_dir = os.path.join(git_dir, _first_line(pointer))
    return os.path.realpath(git_dir)


def _first_line(path: str) -> str:
    with open(path, "rb") as file:
        return os.fsdecode(file.readline().rstrip(b"\r\n"))
