"""Which home keeps a namespace's stores. Redis holds the record, and each home remembers what it last saw."""

from __future__ import annotations

import json
import os
import socket
from typing import NamedTuple

from lanemem import files
from lanemem.errors import LanememError, RedisDown
from lanemem.home import Home
from lanemem.queue.namespace import Namespace


class OwnerStatus(NamedTuple):
    is_owner: bool
    # The owner's host and home, or None while the namespace has no owner.
    owner: str | None
    # Set if Redis could not be asked, so that the rest is from memory.
    outage: RedisDown | None = None


class Ownership:
    def __init__(self, home: Home, namespace: Namespace) -> None:
        self._home = home
        self._namespace = namespace
        self._key = namespace.key("owner")
        self._token_path = home.join("redis.token")

    def token(self) -> str:
        """This home's name in that record. Unlike its path and host, it survives a rename."""
        if not os.path.exists(self._token_path):
            self._home.make()
            files.publish(self._token_path, os.urandom(16).hex().encode(), replace=False)
        with open(self._token_path, encoding="ascii") as file:
            return file.read()

    def look(self, *, claim: bool = False) -> OwnerStatus:
        """Ask who the owner is. With `claim`, become it if there has never been one."""
        known = files.read_state(self._home.owner_status)
        if known.get("namespace") != self._namespace.name:
            known = {}
        try:
            with self._namespace.errors():
                record = self._namespace.client.get(self._key)
                # If Redis has lost its data, the home with the stores takes its place again. No other may.
                if record is None and known.get("is_owner", claim):
                    self._namespace.client.set(self._key, self._own_record(), nx=True)
                    record = self._namespace.client.get(self._key)
        except RedisDown as outage:
            return OwnerStatus(known.get("is_owner", False), known.get("owner"), outage)
        if record is None:
            return OwnerStatus(False, known.get("owner"))
        return self._remember(record, known)

    def take(self) -> OwnerStatus:
        """Become the owner, whoever it was."""
        self._home.make()
        with self._namespace.errors():
            self._namespace.client.ping()
        # A new token, in case this home is a copy of the last owner's.
        files.publish(self._token_path, os.urandom(16).hex().encode())
        with self._namespace.errors():
            self._namespace.client.set(self._key, self._own_record())
        return self.look()

    def _own_record(self) -> str:
        return json.dumps({"token": self.token(), **self._whereabouts()})

    def _whereabouts(self) -> dict[str, object]:
        """A renamed home keeps its inode, and a restored one its place. A copy has neither."""
        return {
            "place": f"{socket.gethostname()}:{self._home.path}",
            "inode": os.stat(self._token_path).st_ino,
        }

    def _remember(self, record: bytes, known: dict[str, object]) -> OwnerStatus:
        try:
            owner = json.loads(record)
            token = owner["token"]
            place = owner["place"]
        except (ValueError, LookupError, TypeError):
            raise LanememError(
                f"the Redis key {self._key} is not lanemem's. Use another namespace."
            ) from None
        is_owner = False
        if token == self.token():
            here = self._whereabouts()
            is_owner = place == here["place"] or owner.get("inode") == here["inode"]
        seen = {"namespace": self._namespace.name, "is_owner": is_owner, "owner": place}
        if seen != known:
            files.write_state(self._home.owner_status, seen, durable=True)
        return OwnerStatus(is_owner, place)
