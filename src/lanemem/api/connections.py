"""The clients' settings files in this project."""

from __future__ import annotations

import os
import shlex
from collections.abc import Mapping
from contextlib import suppress
from typing import NotRequired, TypedDict

from lanemem.api.part import Part
from lanemem.clients import wiring
from lanemem.connect.client_files import TRUST, Change, ClientFiles
from lanemem.errors import LanememError, UsageError, unknown
from lanemem.home import git_folders
from lanemem.identity import SCOPE_KEYS
from lanemem.learning import skills
from lanemem.redaction import redact

__all__ = ["CheckReport", "ConnectionReport", "Connections", "FileChange"]

_IDENTITY_KEYS = ("agent", *SCOPE_KEYS)
_OFFER = (
    "To have something to recall today, run `lanemem import --git` for this repository's history, "
    "and `lanemem import` for its decision records and Claude Code's notes."
)


class FileChange(TypedDict):
    # From the root of the checkout.
    file: str
    # create, update or remove.
    action: str
    diff: str


class ConnectionReport(TypedDict):
    client: str
    dry_run: bool
    changes: list[FileChange]
    # What is left for a person to do or to know.
    notes: list[str]
    # Of `connect`: whether the repository has a history that has not been imported.
    offers_import: NotRequired[bool]


class CheckReport(TypedDict):
    # Those that are connected.
    clients: list[str]
    changes: list[FileChange]
    # The `lanemem connect` commands that make the changes.
    commands: list[str]
    acknowledged: bool


class Connections(Part):
    """A client is claude, codex, gemini, cursor, copilot or opencode. Its files are in the checkout.

    `command` is how the client starts lanemem, by default as this one was started. `identity` may give the
    agent, run, lane, user and app that the client passes to it. The project's own identity is not written
    into the files, since it may come from an environment that the client does not share.
    """

    def connect(
        self,
        client: str | None,
        *,
        command: str | None = None,
        identity: Mapping[str, str | None] | None = None,
        force: bool = False,
        dry_run: bool = False,
    ) -> ConnectionReport:
        """Register the MCP server, hooks, instructions and skill. `force` replaces edited instructions."""
        flags = self._flags(identity)
        client_files = ClientFiles(self._settings.home, _program(command), flags)
        client = _known(client)
        changes = client_files.to_connect(client, force, repoint=bool(command or flags))
        notes = [TRUST[client], *client_files.obstacles(client)]
        if not dry_run:
            client_files.connect(client, changes)
            with suppress(LanememError):  # Connecting must work while the memory does not.
                skills.install_approved(self._session)
            for kept in client_files.proposals(client):
                notes.append(
                    f"{kept.file} has your edits, and was kept. `lanemem connect --check` compares it."
                )
        if changes and not command and os.path.isabs(wiring.program()[0]):
            notes.append("The files name lanemem by its path here. To commit them, add `--command lanemem`.")
        report = ConnectionReport(client=client, dry_run=dry_run, changes=_described(changes), notes=notes)
        report["offers_import"] = self._lacks_history()
        if report["offers_import"]:
            notes.append(_OFFER)
        return report

    def _lacks_history(self) -> bool:
        home = self._settings.home
        return git_folders(home.nearest_checkout()) is not None and not os.path.exists(home.history_state)

    def disconnect(self, client: str, *, dry_run: bool = False) -> ConnectionReport:
        """Take out what `connect` put in. The memory stays."""
        client_files = ClientFiles(self._settings.home, _program(None), [])
        changes = client_files.to_disconnect(_known(client))
        if not dry_run:
            client_files.disconnect(client, changes)
        return ConnectionReport(client=client, dry_run=dry_run, changes=_described(changes), notes=[])

    def check(
        self,
        client: str | None = None,
        *,
        command: str | None = None,
        identity: Mapping[str, str | None] | None = None,
        ack: bool = False,
    ) -> CheckReport:
        """Propose changes to what is outdated, for one client or all. With `ack`, for the last time."""
        client_files = ClientFiles(self._settings.home, _program(command), self._flags(identity))
        names = [_known(client)] if client else wiring.CLIENTS
        connected = [name for name in names if client_files.is_connected(name)]
        changes: list[Change] = []
        commands = []
        for name in connected:
            # A file that serves several clients is proposed once.
            proposals = [change for change in client_files.proposals(name) if change not in changes]
            changes += proposals
            if client_files.needs_force(name, proposals):
                commands.append(f"lanemem connect {name} --force")
            elif proposals:
                commands.append(f"lanemem connect {name}")
        if ack:
            client_files.acknowledge(changes)
        return CheckReport(
            clients=connected, changes=_described(changes), commands=commands, acknowledged=ack
        )

    def _flags(self, identity: Mapping[str, str | None] | None) -> list[str]:
        flags = []
        for key, value in (identity or {}).items():
            if key not in _IDENTITY_KEYS:
                raise UsageError(unknown("key", key, _IDENTITY_KEYS))
            if value:
                self._settings.replaced(**{key: value})  # Refuses a name that every hook would refuse.
                flags += [f"--{key}", value]
        return flags


def _known(client: str | None) -> str:
    if client is None:
        raise UsageError(f"name the client: {', '.join(wiring.CLIENTS)}.")
    if client not in wiring.CLIENTS:
        raise UsageError(unknown("client", client, wiring.CLIENTS))
    return client


def _program(command: str | None) -> list[str]:
    if command is None:
        return wiring.program()
    try:
        program = shlex.split(command)
    except ValueError as error:
        raise UsageError(f"--command cannot be read: {error}.") from None
    if "$" in command:
        raise UsageError("--command cannot hold a variable, since clients start the server without a shell.")
    if not program or os.path.basename(program[-1]) != "lanemem":
        raise UsageError("--command must end in lanemem, like `lanemem` or `uv run lanemem`.")
    return program


def _described(changes: list[Change]) -> list[FileChange]:
    return [FileChange(file=one.file, action=one.action, diff=redact(one.diff)) for one in changes]
