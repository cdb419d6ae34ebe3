"""Git, run so that it never prompts and never changes the user's checkout, branches or config."""

from __future__ import annotations

import os
import shutil
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path
from typing import IO

from lanemem.errors import LanememError
from lanemem.lanes.spawning import processes

# Set inside a git hook, these would aim every command at the user's checkout.
_LOCATION_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_PREFIX")
_NO_PROMPTS = {
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_EDITOR": "true",
    "GIT_MERGE_AUTOEDIT": "no",
    "GIT_ASKPASS": "false",
    "GCM_INTERACTIVE": "never",
    "GIT_OPTIONAL_LOCKS": "0",  # Otherwise `git status` rewrites the user's index.
}
# Signing asks for a passphrase, a clean-up in the background races with other lanes, and rerere would
# settle conflicts unseen.
_SETTINGS = {
    "commit.gpgsign": "false",
    "gc.auto": "0",
    "maintenance.auto": "false",
    "rerere.enabled": "false",
    # By default git does not sync new objects, and a recorded pass has to survive a power cut.
    "core.fsync": "committed",
}
_FALLBACK_IDENTITY = {"user.name": "lanemem", "user.email": "lanemem@localhost"}


class GitError(LanememError):
    pass


def _scratch_file() -> IO[bytes]:
    """In memory where that can be had, since making a file costs a fifth of a git command."""
    if hasattr(os, "memfd_create"):
        return open(os.memfd_create("git"), "w+b")
    return tempfile.TemporaryFile()


@cache
def _program(path: str | None) -> str:
    """Found once, since a search for each of thousands of commands adds up."""
    return os.path.abspath(shutil.which("git", path=path) or "git")


class Git:
    """Git in one folder."""

    def __init__(self, folder: Path, env: Mapping[str, str], timeout: float = 0) -> None:
        self.folder = folder
        self.env = env
        self.timeout = timeout

    async def __call__(self, *arguments: str) -> str:
        if not self.folder.is_dir():
            raise GitError(f"{self.folder} is gone.")
        with _scratch_file() as out, _scratch_file() as err:
            command = [_program(self.env.get("PATH")), *arguments]
            code = await processes.run(
                command, self.folder, self.env, stdout=out, stderr=err, timeout=self.timeout
            )
            if code != 0:
                verb = next(word for word in arguments if word[0] != "-")
                said = "\n".join(filter(None, (processes.tail_of(out), processes.tail_of(err))))
                raise GitError(f"`git {verb}` {processes.Finished(code, said).ending}: {said}")
            out.seek(0)
            return os.fsdecode(out.read()).rstrip("\n")

    async def maybe(self, *arguments: str) -> str | None:
        """For questions that git answers with its exit code."""
        try:
            return await self(*arguments)
        except GitError:
            return None

    async def paths(self, *arguments: str) -> list[str]:
        return [path for path in (await self(*arguments, "-z")).split("\0") if path]

    @cached_property
    def git_dir(self) -> Path:
        """Of a linked worktree."""
        return self.folder / os.fsdecode((self.folder / ".git").read_bytes()).removeprefix("gitdir: ").rstrip(
            "\n"
        )

    async def position(self) -> tuple[str | None, str | None]:
        """The branch that a worktree is on, and its commit. Reading two files is far quicker than git."""
        with suppress(OSError, ValueError):
            ref = (self.git_dir / "HEAD").read_text("utf-8").strip().removeprefix("ref: ")
            if not ref.startswith("refs/"):
                return None, ref
            return ref, bytes.fromhex((self.git_dir.parent.parent / ref).read_text()).hex() or None
        return await self.maybe("symbolic-ref", "--quiet", "HEAD"), await self.commit_of("HEAD")

    async def head(self) -> str:
        return (await self.position())[1] or await self("rev-parse", "HEAD")

    async def commit_of(self, name: str) -> str | None:
        return await self.maybe("rev-parse", "--verify", "--quiet", "--end-of-options", f"{name}^{{commit}}")

    async def is_at(self, commit: str) -> bool:
        """Whether a worktree holds exactly this commit."""
        changes = await self("status", "--porcelain", "--no-renames", "-unormal")
        return not changes and await self.head() == commit

    async def ensure_at(self, commit: str) -> None:
        if not await self.is_at(commit):
            await self.reset_to(commit)

    async def conflicts(self) -> list[str]:
        return await self.paths("diff", "--name-only", "--diff-filter=U")

    async def reset_to(self, commit: str) -> None:
        """Make a worktree hold exactly one commit, and whatever git ignores."""
        await self("reset", "--quiet", "--hard", commit)
        if await self.maybe("clean", "-ffdq") is None:
            for folder, _, _ in os.walk(self.folder):  # Some tools leave folders that cannot be written.
                os.chmod(folder, os.stat(folder).st_mode | 0o700)
            await self("clean", "-ffdq")

    async def contains(self, commit: str, tip: str = "HEAD") -> bool:
        return await self.maybe("merge-base", "--is-ancestor", commit, tip) is not None

    async def merge(self, commit: str, message: str) -> None:
        """Merge the plain way, whatever the user's settings prefer."""
        options = ("--quiet", "--ff", "--commit", "--no-squash", "--no-verify-signatures")
        await self("merge", *options, "-m", message, commit)

    def in_worktree(self, folder: Path) -> Git:
        # If the worktree loses its link, git must fail there and not find a repository further up.
        return Git(folder, {**self.env, "GIT_CEILING_DIRECTORIES": str(folder.parent)}, self.timeout)

    def with_settings(self, settings: dict[str, str]) -> Git:
        """Settings in the environment reach the agent's own git commands too, and touch no file."""
        first = int(self.env.get("GIT_CONFIG_COUNT") or 0)
        variables = {"GIT_CONFIG_COUNT": str(first + len(settings))}
        for number, (key, value) in enumerate(settings.items(), start=first):
            variables |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
        return Git(self.folder, {**self.env, **variables}, self.timeout)


async def open_repository(folder: Path, environment: Mapping[str, str], timeout: float = 0) -> Git:
    """Find the checkout that holds a folder."""
    if not shutil.which("git", path=environment.get("PATH")):
        raise LanememError("git is not installed, and lanes need it.")
    env = {
        name: value for name, value in environment.items() if name not in _LOCATION_VARIABLES
    } | _NO_PROMPTS
    try:
        git = Git(Path(await Git(folder, env)("rev-parse", "--show-toplevel")), env)
    except GitError as error:
        is_missing = "not a git repository" in str(error)
        advice = "Run `git init` and make a commit." if is_missing else str(error)
        raise LanememError(
            f"lanes need a git repository's checkout, and {folder} is none. {advice}"
        ) from None
    settings = dict(_SETTINGS)
    for key, value in _FALLBACK_IDENTITY.items():
        if not (await git.maybe("config", key) or (key == "user.email" and env.get("EMAIL"))):
            settings[key] = value
    hooks = await git.maybe("config", "--type=path", "core.hooksPath")
    if hooks and not await git.maybe("ls-files", "--", hooks):
        settings["core.hooksPath"] = str(git.folder / hooks)  # Not tracked, so worktrees would lack it.
    return Git(git.folder, env, timeout).with_settings(settings)


async def base_commit(repository: Git, base: str) -> str:
    commit = await repository.commit_of(base)
    if commit:
        return commit
    if base == "HEAD":
        raise LanememError("the repository has no commit yet, and lanes start from one. Commit first.")
    raise LanememError(f"--base {base!r} names no commit. Give a branch, a tag or a hash.")


async def has_hooks(repository: Git) -> bool:
    if await repository.maybe("config", "--get-regexp", r"^(core\.hookspath|hook\..*)$"):
        return True
    folder = repository.folder / await repository("rev-parse", "--git-path", "hooks")
    return folder.is_dir() and any(not name.endswith(".sample") for name in os.listdir(folder))


async def uncommitted(repository: Git) -> list[str]:
    return [
        entry[3:] for entry in await repository.paths("status", "--porcelain", "--no-renames", "-unormal")
    ]
