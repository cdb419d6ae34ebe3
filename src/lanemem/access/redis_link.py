"""A home's part in a Redis namespace. Only imported when Redis is set, since that takes a while."""

from __future__ import annotations

from lanemem import files
from lanemem.config import Settings
from lanemem.errors import LanememError
from lanemem.queue.forwarding import Forwarder
from lanemem.queue.namespace import Namespace
from lanemem.queue.ownership import Ownership, OwnerStatus
from lanemem.queue.stream import RedisQueue


class RedisLink:
    def __init__(self, settings: Settings) -> None:
        known = files.read_state(settings.home.owner_status)
        if (
            known.get("is_owner")
            and known["namespace"] != settings["redis.namespace"]
            and settings.home.agents()
        ):
            raise LanememError(
                f"this home keeps the stores of the namespace {known['namespace']!r}, and its writes "
                f"would go astray in another. Use that one, or delete {settings.home.owner_status} to switch."
            )
        self.namespace = Namespace(
            settings["redis.url"], settings["redis.namespace"], settings["redis.timeout"]
        )
        self.ownership = Ownership(settings.home, self.namespace)
        self.stream = RedisQueue(self.namespace, self.ownership)
        self.forwarder = Forwarder(settings.home, self.namespace, self.ownership)

    def are_writes_confirmed(self, owner_status: OwnerStatus) -> bool:
        """A worker of release 0.1.0 confirms nothing, whichever release has claimed the namespace."""
        return owner_status.confirms and not self.forwarder.sender.has_old_workers()

    def refusal(self, owner_status: OwnerStatus) -> LanememError:
        """Why a home that is not the owner cannot do what needs the stores."""
        name = self.namespace.name
        if owner_status.owner:
            return LanememError(
                f"the stores of the namespace {name!r} are kept by {owner_status.owner}, so run this there. "
                "To move them here: stop its workers, copy its stores/ folder into this home, "
                "and run `lanemem claim --force`. If its disk is lost, run `lanemem restore BACKUP --claim`."
            )
        if owner_status.outage:
            return owner_status.outage
        return LanememError(
            f"no home owns the namespace {name!r} yet. "
            "Run `lanemem worker` or `lanemem drain` in the one that should keep the stores."
        )
