"""The user's repository, and the settings under which git gives everyone the same results."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import anyio

from lanemem.errors import LanememError
from lanemem.git import environment
from lanemem.git.commands import Git, GitError

_OLDEST_GIT = (2, 31)
_FIRST_WITH_ORT = (2, 34)
_FALLBACK_IDENTITY = {"user.name": "lanemem", "user.email": "lanemem@localhost"}

_SETTINGS = {
    # Signing asks for a passphrase, and a clean-up in the background races with other lanes.
    "commit.gpgsign": "false",
    "gc.auto": "0",
    "maintenance.auto": "false",
    # By default git does not sync new objects, and a recorded pass has to survive a power cut.
    "core.fsync": "committed",
    "core.fsmonitor": "",
    "color.ui": "false",
    "core.quotePath": "false",
    "submodule.recurse": "false",
    "i18n.commitEncoding": "UTF-8",
    "i18n.logOutputEncoding": "UTF-8",
    "log.showSignature": "false",
}
# These would be wrong for the user's checkout, whose files were written under the user's own.
_WORKTREE_SETTINGS = {
    # A worktree holds every file, as the commit has it.
    "core.sparseCheckout": "false",
    "index.sparse": "false",
    "core.autocrlf": "false",
    "core.safecrlf": "false",
    "core.eol": "lf",
    "core.symlinks": "true",
    # Git notices every change.
    "core.ignoreStat": "false",
    "core.trustCtime": "true",
    "core.checkStat": "default",
    "core.untrackedCache": "false",
    "core.splitIndex": "false",
    "core.logAllRefUpdates": "true",
    "diff.ignoreSubmodules": "none",
    # No conflict is settled unseen, and all look alike.
    "rerere.enabled": "false",
    "merge.default": "text",
    "merge.conflictStyle": "merge",
    "merge.renames": "true",
    "merge.directoryRenames": "conflict",
    "merge.renormalize": "false",
    "merge.autoStash": "false",
}
_WITHOUT_HOOKS = {"core.hooksPath": os.devnull}


@dataclass(frozen=True)
class Repository:
    # In the checkout. It only reads there, and moves the run's own branches.
    git: Git
    git_dir: Path
    common_dir: Path
    # For the processes that a run starts, with none of lanemem's git settings in it.
    env: Mapping[str, str]
    # For git in a worktree, whoever runs it.
    settings: Mapping[str, str]
    merge_strategy: str
    hooks_folder: Path
    # Besides Git LFS.
    has_filters: bool
    # What the user's own two ignore files held when the repository was opened.
    global_excludes: bytes
    local_excludes: bytes
    hook_turn: anyio.Lock = field(default_factory=anyio.Lock)

    @property
    def folder(self) -> Path:
        return self.git.folder

    @property
    def local_excludes_file(self) -> Path:
        return self.common_dir / "info/exclude"

    def git_in(self, folder: Path, env: Mapping[str, str]) -> Git:
        """It runs no hook, and never finds a repository further up."""
        env = {**env, "GIT_CEILING_DIRECTORIES": str(folder.parent)}
        return Git(folder, env, self.git.timeout, self.common_dir).with_settings(_SETTINGS | _WITHOUT_HOOKS)

    async def base_commit(self, base: str) -> str:
        try:
            commit = await self.git.commit_of(base)
        except GitError as error:  # Such as an upstream that is not set.
            raise LanememError(f"--base {base!r} names no commit. {error.said}") from None
        if commit:
            return commit
        if base == "HEAD":
            raise LanememError("the repository has no commit yet, and lanes start from one. Commit first.")
        raise LanememError(f"--base {base!r} names no commit. Give a branch, a tag or a hash.")

    async def uncommitted(self) -> list[str]:
        entries = await self.git.fields("status", "-z", "--porcelain", "--no-renames", "-unormal")
        return [entry[3:] for entry in entries]

    async def checkouts(self) -> list[Path]:
        """The user's checkout, and the main one if that is another."""
        first_line = (await self.git("worktree", "list", "--porcelain")).partition("\n")[0]
        return list(dict.fromkeys([self.folder, Path(first_line.removeprefix("worktree "))]))


async def open_repository(folder: Path, inherited: Mapping[str, str], timeout: float = 0) -> Repository:
    """Find the checkout that holds a folder."""
    if not shutil.which("git", path=inherited.get("PATH")):
        raise LanememError("git is not installed, and lanes need it.")
    env = environment.cleaned(inherited)
    version = await _version(Git(folder, env))
    checkout, git_dir, common_dir = await _locate(Git(folder, env))
    git = Git(checkout, env, timeout, common_dir)
    config = await _config(git)
    settings = _SETTINGS | _WORKTREE_SETTINGS
    for key, value in _FALLBACK_IDENTITY.items():
        if not (config.get(key) or (key == "user.email" and env.get("EMAIL"))):
            settings[key] = value
    hooks_folder = common_dir / "hooks"
    if config.get("core.hookspath"):
        hooks_folder = Path(await git("config", "--type=path", "core.hooksPath"))
        if not await _is_tracked(git, hooks_folder):  # Worktrees would lack it.
            hooks_folder = checkout / hooks_folder
        settings["core.hooksPath"] = str(hooks_folder)
    return Repository(
        git=git.with_settings(_SETTINGS | _WITHOUT_HOOKS),
        git_dir=git_dir,
        common_dir=common_dir,
        env=env,
        settings=settings,
        merge_strategy="ort" if version >= _FIRST_WITH_ORT else "recursive",
        hooks_folder=hooks_folder,
        has_filters=any(re.match(r"filter\.(?!lfs\.)", key) for key in config),
        global_excludes=read_if_there(await _global_excludes(git, config)),
        local_excludes=read_if_there(common_dir / "info/exclude"),
    )


def read_if_there(path: Path) -> bytes:
    with suppress(FileNotFoundError, NotADirectoryError, IsADirectoryError):
        return path.read_bytes()
    return b""


async def _version(git: Git) -> tuple[int, ...]:
    said = await git("--version")
    version = tuple(map(int, re.findall(r"\d+", said)[:2]))
    if version < _OLDEST_GIT:
        oldest = ".".join(map(str, _OLDEST_GIT))
        raise LanememError(f"lanes need git {oldest} or newer, and this is {said}. Upgrade it.")
    return version


async def _locate(git: Git) -> tuple[Path, Path, Path]:
    try:
        places = await git(
            "rev-parse", "--path-format=absolute", "--show-toplevel", "--git-dir", "--git-common-dir"
        )
    except GitError as error:
        advice = str(error)
        if "not a git repository" in advice:
            advice = "Run `git init` and make a commit."
        raise LanememError(
            f"lanes need a git repository's checkout, and {git.folder} is none. {advice}"
        ) from None
    checkout, git_dir, common_dir = (Path(place).resolve() for place in places.split("\n"))
    return checkout, git_dir, common_dir


async def _config(git: Git) -> dict[str, str]:
    config = {}
    for entry in await git.fields("config", "-z", "--list"):
        key, _, value = entry.partition("\n")
        config[key] = value
    return config


async def _is_tracked(git: Git, folder: Path) -> bool:
    if folder.is_absolute() or ".." in folder.parts:
        return False
    return bool(await git("--literal-pathspecs", "ls-files", "--", str(folder)))


async def _global_excludes(git: Git, config: dict[str, str]) -> Path:
    if config.get("core.excludesfile"):
        return git.folder / await git("config", "--type=path", "core.excludesFile")
    folder = git.env.get("XDG_CONFIG_HOME") or os.path.join(git.env.get("HOME", ""), ".config")
    return Path(folder, "git/ignore")
