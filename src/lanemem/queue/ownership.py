"""Which home keeps a namespace's stores.

Redis holds the claim, but may lose it or go back to an earlier one. So each home remembers the latest claim
that it has seen, and puts that back.
"""

from __future__ import annotations

import json
import os
import socket
from typing import NamedTuple

from lanemem import files, times
from lanemem.errors import LanememError, RedisDown
from lanemem.home import Home
from lanemem.queue.namespace import Namespace

# What another home has confirmed is not in the new owner's stores, so all confirmations go with its claim.
_REPLACE = """
if (redis.call('GET', KEYS[2]) or '') ~= ARGV[1] then return 0 end
redis.call('SET', KEYS[2], ARGV[2])
if ARGV[1] ~= '' then redis.call('DEL', KEYS[3]) end
return 1
"""
_TRIES = 5


class Claim(NamedTuple):
    token: str
    # The owner's host and home.
    place: str
    inode: int | None = None
    # Of two claims, the one with the higher rank holds. A forced claim ranks above all before it. One that
    # found the namespace free ranks below zero, and below those before it, which Redis may merely have lost.
    # A claim that release 0.1.0 made has no rank.
    rank: int | None = None
    # The token of the last such claim that has been replaced.
    replaced: str | None = None
    # Whether the owner confirms what it stores.
    confirms: bool = False

    def record(self) -> str:
        return json.dumps(self._asdict())

    def outranks(self, other: Claim) -> bool:
        if other.token == self.token:
            return False
        if other.rank is None:
            return other.token == self.replaced
        return other.rank < (self.rank or 0)


class OwnerStatus(NamedTuple):
    is_owner: bool
    # The owner's host and home, or None while the namespace has no owner.
    owner: str | None
    # Set if Redis could not be asked, so that the rest is from memory.
    outage: RedisDown | None = None
    # The claim as Redis holds it. Empty if it holds none.
    record: str = ""
    confirms: bool = False


class Ownership:
    def __init__(self, home: Home, namespace: Namespace) -> None:
        self._home = home
        self._namespace = namespace
        self._key = namespace.key("owner")
        self._displaced_key = namespace.key("displaced")
        self._token_path = home.redis_token

    def token(self) -> str:
        """This home's name in a claim. Unlike its path and host, it survives a rename."""
        if not os.path.exists(self._token_path):
            self._home.make()
            files.publish(self._token_path, os.urandom(16).hex().encode(), replace=False)
        with open(self._token_path, encoding="ascii") as file:
            return file.read()

    def look(self, *, claim: bool = False) -> OwnerStatus:
        """Ask who the owner is. With `claim`, become it if there has never been one."""
        memory = self._memory()
        try:
            record = self._settled_record(memory, claim)
        except RedisDown as outage:
            return OwnerStatus(bool(memory.get("is_owner")), self._known_place(memory), outage)
        if not record:
            return OwnerStatus(False, self._known_place(memory))
        found = self._parse(record)
        is_owner = self._is_ours(found)
        seen = {
            "namespace": self._namespace.name,
            "is_owner": is_owner,
            "owner": found.place,
            "claim": record,
        }
        if seen != memory:
            files.write_state(self._home.owner_status, seen, durable=True)
        return OwnerStatus(is_owner, found.place, None, record, found.confirms)

    def take(self) -> OwnerStatus:
        """Become the owner, whoever it was."""
        self._home.make()
        for _ in range(_TRIES):
            before = self.look()
            if before.outage:
                raise before.outage
            rank = times.now()  # The clock stands in for the ranks that Redis and this home know nothing of.
            replaced = None
            if last := self._known_claim(self._memory()):
                rank = max(rank, (last.rank or 0) + 1)
                replaced = last.token if last.rank is None else last.replaced
            # A new token, in case this home is a copy of the last owner's.
            files.publish(self._token_path, os.urandom(16).hex().encode())
            ours = self._own_claim(rank)._replace(replaced=replaced)
            if self._namespace.run(_REPLACE, before.record, ours.record()):
                with self._namespace.errors():
                    self._namespace.client.delete(self._displaced_key)
                if (status := self.look()).is_owner or status.outage:
                    return status
        raise self._namespace.keeps_losing()

    def displaced(self) -> str | None:
        """The home that Redis last named as the owner by mistake, until the right claim was put back."""
        with self._namespace.errors():
            place = self._namespace.client.get(self._displaced_key)
        return place and str(place.decode(errors="replace"))

    def _settled_record(self, memory: dict[str, object], claim: bool) -> str:
        for _ in range(_TRIES):
            record = self._namespace.read_from_primary(self._key).decode(errors="replace")
            found = self._parse(record) if record else None
            due = self._due_claim(found, memory, claim)
            if due is None:
                return record
            if self._namespace.run(_REPLACE, record, due.record()):
                if found and found.token != due.token:
                    with self._namespace.errors():
                        self._namespace.client.set(self._displaced_key, found.place)
                return due.record()
        raise self._namespace.keeps_losing()

    def _due_claim(self, found: Claim | None, memory: dict[str, object], claim: bool) -> Claim | None:
        """The claim that Redis should hold in place of the one found, if any."""
        known = self._known_claim(memory)
        # Without a rank, a guest cannot tell whether the claim that it knows is still the latest.
        if known and known.rank is None and not self._is_ours(known):
            known = None
        if known and (found is None or known.outranks(found)):
            return known
        if found is None:
            if memory.get("is_owner"):  # As release 0.1.0 noted it.
                return self._own_claim(None)
            if claim and not memory:
                return self._own_claim(-times.now())
        elif not found.confirms and self._is_ours(found):
            return found._replace(confirms=True)
        return None

    def _memory(self) -> dict[str, object]:
        memory = files.read_state(self._home.owner_status)
        if memory.get("namespace") != self._namespace.name:
            return {}
        return memory

    def _known_claim(self, memory: dict[str, object]) -> Claim | None:
        if "claim" not in memory:
            return None
        return self._parse(str(memory["claim"]))

    def _known_place(self, memory: dict[str, object]) -> str | None:
        return str(memory.get("owner") or "") or None

    def _own_claim(self, rank: int | None) -> Claim:
        token = self.token()
        place = f"{socket.gethostname()}:{self._home.path}"
        return Claim(token, place, os.stat(self._token_path).st_ino, rank, confirms=True)

    def _is_ours(self, claim: Claim) -> bool:
        """A renamed home keeps its inode, and a restored one its place. A copy has neither."""
        ours = self._own_claim(None)
        return claim.token == ours.token and (claim.place == ours.place or claim.inode == ours.inode)

    def _parse(self, record: str) -> Claim:
        try:
            fields = json.loads(record)
            return Claim(**{name: fields[name] for name in Claim._fields if name in fields})
        except (ValueError, TypeError):
            raise LanememError(
                f"the Redis key {self._key} is not lanemem's. Use another namespace."
            ) from None
