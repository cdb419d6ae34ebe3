"""Choosing the file for lanemem's instructions, so that it hides none that a client was reading.

Claude Code reads AGENTS.md files, wherever they lie, only while it finds no CLAUDE.md with text in it.
Codex reads one file in each folder: the first of a list of names that exists, even if it is empty.
Gemini CLI reads GEMINI.md and whatever `context.fileName` names, so there nothing hides anything.
OpenCode reads CLAUDE.md only while there is no AGENTS.md. Cursor and Copilot each add a file of their own.
"""

from __future__ import annotations

import os
import subprocess
from collections.abc import Callable
from functools import cached_property
from pathlib import Path

from lanemem import files, limits
from lanemem.config import parse_toml
from lanemem.errors import LanememError

_AGENTS = "AGENTS.md"
_CLAUDE = "CLAUDE.md"
_OWN_FILES = {
    "gemini": "GEMINI.md",
    "cursor": ".cursor/rules/lanemem.mdc",
    "copilot": ".github/copilot-instructions.md",
}
# Claude Code reads its rules beside AGENTS.md files.
_CLAUDE_RULE = ".claude/rules/lanemem.md"
_CODEX_OVERRIDE = "AGENTS.override.md"
_CODEX_DEFAULT_BYTES = 32 * 1024


class InstructionFiles:
    """Files are named from the checkout's root. `is_only_ours` tells one that holds just our section."""

    def __init__(self, root: Path, is_only_ours: Callable[[str], bool]) -> None:
        self._root = Path(os.path.realpath(root))
        self._is_only_ours = is_only_ours

    def candidates(self, client: str) -> list[str]:
        """Every file in which the client's section may be."""
        if client == "claude":
            return [_CLAUDE, _CLAUDE_RULE]
        if client == "codex":
            return [_CODEX_OVERRIDE, _AGENTS, *self._codex_fallbacks()]
        if client == "opencode":
            return [_AGENTS, _CLAUDE]
        return [_OWN_FILES[client]]

    def chosen(self, client: str) -> str:
        if client == "claude":
            return self._for_claude()
        if client == "codex":
            return self._users_file_for_codex() or _AGENTS
        if client == "opencode":
            return self._for_opencode()
        return _OWN_FILES[client]

    def in_the_way(self, client: str) -> list[str]:
        """Files that an earlier `connect` made, and that now hide the user's."""
        chosen = self.chosen(client)
        if chosen == _CLAUDE_RULE and self._is_only_ours(_CLAUDE):
            return [_CLAUDE]
        if client == "codex" and chosen not in (_CODEX_OVERRIDE, _AGENTS) and self._is_only_ours(_AGENTS):
            return [_AGENTS]
        return []

    def must_import_agents(self, file: str) -> bool:
        """Whether the file would hide AGENTS.md for no other reason than our section."""
        if file != _CLAUDE or not (self._root / _AGENTS).is_file() or self._are_one_file(_CLAUDE, _AGENTS):
            return False
        if self._is_only_ours(_CLAUDE):
            return not self._is_only_ours(_AGENTS)
        return self._is_blank(_CLAUDE)

    def warnings(self, client: str, text: str) -> list[str]:
        """What the client will not read once the chosen file holds this text."""
        if client == "codex":
            return self._beyond_codex_limit(len(text.encode(errors="replace")))
        if client == "claude" and self.must_import_agents(self.chosen(client)):
            return [
                "CLAUDE.md imports AGENTS.md, which it would otherwise hide. Claude Code may skip the import "
                f"when it starts in a subfolder. If you start it there, make an empty {_CLAUDE_RULE} and "
                "connect again."
            ]
        return []

    def _for_claude(self) -> str:
        if (self._root / _CLAUDE_RULE).is_file():
            return _CLAUDE_RULE
        has_users_text = not self._is_blank(_CLAUDE) and not self._is_only_ours(_CLAUDE)
        if has_users_text or self._are_one_file(_CLAUDE, _AGENTS):
            return _CLAUDE
        if self._import_is_not_enough() or self._claude_md_would_win_in_codex():
            return _CLAUDE_RULE
        return _CLAUDE

    def _for_opencode(self) -> str:
        has_agents = (self._root / _AGENTS).is_file()
        if not has_agents and not self._is_blank(_CLAUDE) and not self._is_only_ours(_CLAUDE):
            return _CLAUDE
        return _AGENTS

    def _import_is_not_enough(self) -> bool:
        """Whether Claude Code reads an AGENTS.md that `@AGENTS.md` would not bring back."""
        if self._files_in_subfolders(_AGENTS) or (self._root / ".claude" / _AGENTS).is_file():
            return True
        for folder in self._root.parents:
            if os.path.isfile(folder / _AGENTS) or os.path.isfile(folder / ".claude" / _AGENTS):
                return True
        if not (self._root / _AGENTS).is_file():
            return False
        # An import may not lead out of the project, and one in a linked file starts from the link's target.
        leads_out = not (self._root / _AGENTS).resolve().is_relative_to(self._root)
        return leads_out or (self._root / _CLAUDE).is_symlink()

    def _claude_md_would_win_in_codex(self) -> bool:
        names = self.candidates("codex")
        read_now = self._users_file_for_codex()
        return _CLAUDE in names and read_now in names[names.index(_CLAUDE) + 1 :]

    def _users_file_for_codex(self) -> str | None:
        for name in self.candidates("codex"):
            if (self._root / name).is_file() and not self._is_only_ours(name):
                return name
        return None

    def _codex_fallbacks(self) -> list[str]:
        names = self._codex_settings.get("project_doc_fallback_filenames")
        if not isinstance(names, list):
            return []
        # A project's settings must not make us write outside its root.
        return [name for name in names if isinstance(name, str) and name and "/" not in name]

    def _beyond_codex_limit(self, root_bytes: int) -> list[str]:
        """Codex reads from the root down to its folder, and cuts off what is over one limit for all."""
        limit = self._codex_settings.get("project_doc_max_bytes", _CODEX_DEFAULT_BYTES)
        sizes = {Path(): root_bytes}
        for name in reversed(self.candidates("codex")):
            for file in self._files_in_subfolders(name):
                sizes[file.parent] = (self._root / file).stat().st_size
        most = 0
        for folder, size in sizes.items():
            above = sum(sizes.get(parent, 0) for parent in folder.parents)
            most = max(most, above + size)
        if not isinstance(limit, int) or most <= limit:
            return []
        return [
            f"With lanemem's section the instructions come to {most:,} bytes, and Codex reads only the first "
            f"{limit:,}. Raise project_doc_max_bytes in its config.toml."
        ]

    @cached_property
    def _codex_settings(self) -> dict[str, object]:
        """The user's, and over them the project's."""
        users_folder = os.environ.get("CODEX_HOME") or os.path.expanduser("~/.codex")
        settings: dict[str, object] = {}
        for path in (Path(users_folder, "config.toml"), self._root / ".codex/config.toml"):
            try:
                settings |= parse_toml(files.read_text(path, limits.SETTINGS_FILE), path)
            except (LanememError, OSError):  # Codex gets nothing from such a file either.
                continue
        return settings

    def _files_in_subfolders(self, name: str) -> list[Path]:
        """As git lists them, which leaves out the files of installed packages."""
        command = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", "--", f"*/{name}"]
        environment = {key: value for key, value in os.environ.items() if not key.startswith("GIT_")}
        try:
            listed = subprocess.run(command, cwd=self._root, env=environment, capture_output=True).stdout
        except FileNotFoundError:  # Connecting needs no git.
            return []
        paths = os.fsdecode(listed).split("\0")
        return [Path(path) for path in paths if (self._root / path).is_file()]

    def _is_blank(self, file: str) -> bool:
        path = self._root / file
        return not path.is_file() or not files.read_bytes(path, limits.CHECKLIST).strip()

    def _are_one_file(self, one: str, other: str) -> bool:
        return os.path.realpath(self._root / one) == os.path.realpath(self._root / other)
