"""The hashes of the audit chain.

An event's digest is a salted hash of the rows that it made, and its link is a hash of the link
before, its receipt and its digest. So text can later be erased, with its salt, and the chain still holds.
"""

import json
from hashlib import sha256

from lanemem.sqlite import Row

# The tables that hold effects, in the order in which an event's rows are hashed.
TABLES = ("memories", "verifications", "uses", "fates", "captures", "messages", "acks", "entries", "erasures")
GENESIS = bytes(32)
SALT_BYTES = 16

Effect = list[tuple[str, Row]]

# What `json.dumps` calls with compact separators. Setting it up for each event would double its cost.
_canonical = json.encoder.c_make_encoder(  # type: ignore[attr-defined]
    None, repr, json.encoder.encode_basestring_ascii, None, ":", ",", False, False, True
)


def digest(salt: bytes, effect: Effect) -> bytes:
    return sha256(salt + "".join(_canonical(effect, 0)).encode()).digest()


def link(
    previous: bytes, seq: int, event_id: str, op: str, outcome: str, at: int, effect_digest: bytes
) -> bytes:
    return sha256(previous + effect_digest + f"{seq} {event_id} {op} {outcome} {at}".encode()).digest()
