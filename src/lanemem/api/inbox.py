"""`project.inbox`: messages, which stay until they are acknowledged."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple, TypedDict

from lanemem import times
from lanemem.api.part import Part
from lanemem.identity import MAIN
from lanemem.inbox import messages
from lanemem.inbox.messages import needs_person
from lanemem.memory.stores.messages import Message

__all__ = ["Inbox", "Message", "Processed", "Sent", "Unread", "needs_person"]


class Sent(TypedDict):
    id: str
    state: str


class Processed(TypedDict):
    processed: int
    # Whether earlier writes may have been missing.
    behind: bool


class Unread(NamedTuple):
    messages: list[Message]
    # Why earlier writes may be missing, or None.
    behind: str | None


class Inbox(Part):
    """Each operation first takes in the workspace's inbox file, and runs the notification command."""

    def post(
        self,
        title: str,
        body: str | None = None,
        *,
        to: str = MAIN,
        source: str | None = None,
        significant: bool = False,
        needs_person: bool = False,
    ) -> str:
        """Send a message to an agent or a lane, and return its id.

        `source` says where it comes from, by default the agent. A heartbeat leaves a message that
        `needs_person` unread.
        """
        sent = self.send(
            title, body, to=to, source=source, significant=significant, needs_person=needs_person
        )
        return sent["id"]

    def send(
        self,
        title: str,
        body: str | None = None,
        *,
        to: str = MAIN,
        source: str | None = None,
        significant: bool = False,
        needs_person: bool = False,
    ) -> Sent:
        """As `post`, but also say how far the message has got."""
        self._collect()
        recipient = messages.recipient(self._settings, to)
        message_id, state = self._session.send_message(
            title, body, recipient, source=source, significant=significant, needs_person=needs_person
        )
        messages.notify(self._session, self._notice)
        return {"id": message_id, "state": state}

    def unread(self, *, collect: bool = True) -> Unread:
        """As `list`, but also say why messages may be missing.

        With `collect=False` the inbox file is left alone, and no command is run.
        """
        if collect:
            self._collect()
        answer = messages.unread(self._session)
        return Unread(answer.value, answer.behind)

    def in_file(self) -> list[Message]:
        """What the inbox file holds. It stays there, and these ids cannot be acknowledged."""
        return messages.in_file(self._session, self._notice)

    def ack(self, *ids: str) -> None:
        """Acknowledge all of these messages or, if one is unknown, none."""
        self.acknowledge(ids)

    def acknowledge(self, ids: Iterable[str]) -> int:
        """As `ack`, but return how many of them were unread."""
        self._collect()
        return messages.acknowledge(self._session, list(ids))

    def process(self) -> Processed:
        """Turn each unread message into a memory, and bring the daily logs up to date."""
        unread = self.unread()
        done = messages.process(self._session, unread.messages, self._notice)
        self._tell_if_behind(unread.behind)
        return {"processed": done, "behind": unread.behind is not None}

    def wait(self, timeout: float | str | None = None, *, only_new: bool = False) -> list[Message]:
        """Return the unread messages once there are any, or none after `timeout`.

        That is a number of seconds, or a text such as 2h. `only_new` passes over what is unread already.
        """
        if isinstance(timeout, str):
            timeout = times.duration("timeout", timeout)
        return messages.wait(self._session, timeout, only_new, self._notice)

    def list(self) -> list[Message]:
        """The messages that are not yet acknowledged, the oldest first."""
        unread = self.unread()
        self._tell_if_behind(unread.behind)
        return unread.messages

    def _collect(self) -> None:
        messages.collect(self._session, self._notice)
