"""The home: where it is, and what lies where in it."""

from __future__ import annotations

import os
import stat

from lanemem import files
from lanemem.errors import LanememError, UsageError, describe
from lanemem.identity import fold_name

_IN_REPOSITORY = "/.git/lanemem"
_STORE_SUFFIX = ".sqlite"
_OWN_ENTRIES = (
    "queue",
    "stores",
    "index.sqlite",
    "config.",
    "names",
    "runs",
    "drain.",
    "heads",
    "redis.",
    "vectors.",
    "sessions",
    "hooks.log",
    "connections.",
    "scrubs",
    "inbox",
    "cron",
    "workspace.",
    "heartbeat.",
    "dream",
    "restoring",
)


class Home:
    """A home, and the folder in which its project was opened. With no folder, that is the current one."""

    def __init__(self, path: str | os.PathLike[str] | None = None, folder: str | None = None) -> None:
        self._folder = folder
        chosen = os.environ.get("LANEMEM_HOME") if path is None else os.fspath(path)
        if chosen is not None and not chosen.strip():
            raise UsageError("the home is empty. Set LANEMEM_HOME to a folder, or unset it.")
        self.path = os.path.abspath(os.path.expanduser(chosen)) if chosen else _default_home()
        self.queue = self.join("queue.jsonl")
        self.index = self.join("index.sqlite")
        self.vectors = self.join("vectors.sqlite")
        # Captures, and notes of which memories were read. They are not worth a sync, or a drain of their own.
        self.lazy_queue = self.join("queue.lazy.jsonl")
        # Names the databases that still hold traces of what was forgotten.
        self.scrubs = self.join("scrubs")
        self.vectors_lock = self.join("vectors.lock")
        # Names the sessions that have ended, whose transcripts the next dream reads.
        self.ended_sessions = self.join("dream.sessions")
        self.config = self.join("config.toml")
        self.drain_lock = self.join("drain.lock")
        self.last_drain = self.join("drain.json")
        # Who owned the Redis namespace when this home last asked.
        self.standing = self.join("redis.json")
        # Exists while lines that this home forwarded may still be in the stream.
        self.in_flight = self.join("redis.in-flight")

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

    def _repository_if_other(self, folder: str) -> str | None:
        """The main checkout of the repository that holds this home, unless the folder is in that one."""
        if not self.path.endswith(_IN_REPOSITORY):
            return None
        own, around = self.path.removesuffix(_IN_REPOSITORY), _checkout_around(folder)
        if around == own or (
            around and _common_dir(_git_dir(around) or around) == _common_dir(f"{own}/.git")
        ):
            return None
        return own

    def join(self, *parts: str) -> str:
        return os.path.join(self.path, *parts)

    def store(self, agent: str) -> str:
        return f"{self.path}/stores/{agent}{_STORE_SUFFIX}"

    def agents(self) -> list[str]:
        """The agents that have a store."""
        return files.names_in(self.join("stores"), _STORE_SUFFIX)

    def workspace(self) -> str:
        """The main checkout, or else the folder around `.lanemem`, or else the project's folder."""
        start = self.folder
        if start and self._folder is None:
            start = self._repository_if_other(start) or start
        folders = _upwards(start) if start else [os.path.dirname(self.path)]
        checkout = next((folder for folder in folders if _git_dir(folder)), None)
        common = _common_dir(_git_dir(checkout) or "") if checkout else os.path.dirname(self.path)
        if os.path.basename(common) == ".git":
            return os.path.dirname(common)
        is_own = os.path.basename(self.path) == ".lanemem" and common in folders
        return checkout or (common if is_own else folders[0])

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
        return all(name.startswith(_OWN_ENTRIES) for name in files.names_in(self.path))

    def reserve_name(self, agent: str) -> None:
        """Refuse an agent whose store would be another's on a file system that ignores case."""
        folded = fold_name(agent)
        path = self.join("names", folded)
        if not os.path.exists(path):
            first = next((name for name in self.agents() if fold_name(name) == folded), agent)
            files.publish(path, first.encode(), replace=False)
        with open(path, encoding="utf-8") as file:
            known = file.read()
        if known != agent:
            raise UsageError(
                f"agent {agent!r} differs from {known!r} only by case. Use {known!r} or another name."
            )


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
    candidates = [os.path.join(folder, ".lanemem") for folder in folders]
    return next(filter(os.path.isdir, candidates), candidates[0])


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
    is_bare = all(os.path.exists(os.path.join(folder, name)) for name in ("HEAD", "objects", "refs"))
    return folder if is_bare else None


def _common_dir(git_dir: str) -> str:
    pointer = os.path.join(git_dir, "commondir")
    if os.path.isfile(pointer):
        git_dir = os.path.join(git_dir, _first_line(pointer))
    return os.path.realpath(git_dir)


def _first_line(path: str) -> str:
    with open(path, "rb") as file:
        return os.fsdecode(file.readline().rstrip(b"\r\n"))
