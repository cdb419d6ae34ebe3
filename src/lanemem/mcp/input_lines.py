"""The server's standard input, a line at a time. The SDK's own reader would hold a line of any length."""

from __future__ import annotations

import io
import json
import os
import re
import sys
from collections.abc import Awaitable, Callable
from typing import BinaryIO

import anyio
from anyio import to_thread
from mcp.shared.message import SessionMessage
from mcp.types import INVALID_REQUEST, ErrorData, JSONRPCError

from lanemem import limits

_REFUSAL = str(limits.too_long("a line of standard input", limits.MCP_LINE))
# No client is behind a line that goes on for this long.
_MOST_SKIPPED = 1024 * limits.MIB

# Clients put a request's id before its parameters or after them, so it is near one end of the line.
_END_BYTES = 1024
_ID = rb'"id"\s*:\s*(0|-?[1-9]\d{0,17}|"[\w .:/-]*")\s*'
_SHORT_MEMBER = rb'"\w+"\s*:\s*"[^"\\]*"\s*'
_ID_AT_START = rb"\A\s*\{\s*(?:%b,\s*)*%b," % (_SHORT_MEMBER, _ID)
_ID_AT_END = rb"%b(?:,\s*%b)*\}\s*\Z" % (_ID, _SHORT_MEMBER)


class InputLines(anyio.AsyncFile[str]):
    """A line over the limit is answered with an error, through `reply`, and skipped."""

    reply: Callable[[SessionMessage], Awaitable[None]]

    def __init__(self, source: BinaryIO) -> None:
        self._bytes = source
        super().__init__(io.TextIOWrapper(self._bytes))
        self.is_endless = False

    async def readline(self) -> str:
        while not self.is_endless:
            line = await to_thread.run_sync(self._bytes.readline, limits.MCP_LINE + 1)
            if len(line) <= limits.MCP_LINE or line.endswith(b"\n"):
                return line.decode("utf-8-sig", errors="replace")
            await self._refuse(line)
        return ""

    async def _refuse(self, start: bytes) -> None:
        print(f"lanemem: {_REFUSAL}", file=sys.stderr, flush=True)
        request_id = _id_in(start[:_END_BYTES], _ID_AT_START)
        if request_id is not None:
            await self._send_error(request_id)
        end = await to_thread.run_sync(self._skip_rest, start[-_END_BYTES:])
        if request_id is None:
            await self._send_error(_id_in(end, _ID_AT_END))

    def _skip_rest(self, end: bytes) -> bytes:
        """Return the last bytes of the line."""
        for _ in range(_MOST_SKIPPED // limits.MIB):
            piece = self._bytes.readline(limits.MIB)
            end = (end + piece[-_END_BYTES:])[-_END_BYTES:]
            if not piece or piece.endswith(b"\n"):
                return end
        self.is_endless = True
        return b""

    async def _send_error(self, request_id: int | str | None) -> None:
        error = ErrorData(code=INVALID_REQUEST, message=f"Nothing was done: {_REFUSAL}")
        await self.reply(SessionMessage(JSONRPCError(jsonrpc="2.0", id=request_id, error=error)))


def take_standard_input() -> BinaryIO:
    """Move it to another descriptor, so that no child process can read a request away."""
    moved = os.dup(0)
    with open(os.devnull) as nothing:
        os.dup2(nothing.fileno(), 0)
    return os.fdopen(moved, "rb", closefd=False)


def _id_in(part: bytes, pattern: bytes) -> int | str | None:
    match = re.search(pattern, part)
    if match is None:
        return None
    request_id: int | str = json.loads(match[1])
    return request_id
