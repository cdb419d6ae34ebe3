"""Whose words count as a person's. Like scopes, this prevents accidents and stops no attacker."""

from __future__ import annotations

import os

from lanemem import children
from lanemem.identity import MAIN, Identity

# The origin of what a person has said.
PERSON = "person"
# A message has no field for its origin. Its id tells, since no command lets a sender choose that.
PERSONS_MESSAGE = "person."


def acting_agent(identity: Identity) -> str | None:
    """The agent whose words a command carries. None if it is taken for a person's."""
    if identity.agent != MAIN:
        return identity.agent
    if identity.lane:
        return identity.lane
    # No flag takes a process out of its lane, its job or its dream.
    for mark in (children.SUPERVISED, children.JOB, children.DREAMING):
        if mark in os.environ:
            return os.environ.get("LANEMEM_AGENT") or MAIN
    return None


def is_in_lane(identity: Identity) -> bool:
    return identity.lane is not None or children.SUPERVISED in os.environ


def origin_of_message(message_id: str) -> str:
    if message_id.startswith(PERSONS_MESSAGE):
        return PERSON
    return "agent"
