"""The agent's process, as a transport for the protocol's package.

The package's own way to start one drops the lane's variables, leaves standard error unread, sets no limit
on a line, and loses the message that follows noise with no line break.
"""

from __future__ import annotations

import asyncio
import json
import os
import signal
from contextlib import suppress
from subprocess import PIPE
from typing import Any

from lanemem import children, limits
from lanemem.acp.log import Log

LONGEST_LINE = 32 * limits.MIB
_MOST_BRACES_IN_NOISE = 20
_SECONDS_TO_EXIT = 0.5
_LOOK_SECONDS = 0.02

# A JSON-RPC message, as the package takes and gives it.
Message = dict[str, Any]


class AgentProcess:
    def __init__(self, process: asyncio.subprocess.Process, log: Log) -> None:
        assert process.stdin and process.stdout and process.stderr
        self.sent_huge_line = False
        # The package's models leave out what is not yet stable, such as a turn's tokens.
        self.last_result: object = None
        self.last_noise = ""
        self._process, self._log = process, log
        self._input, self._output = process.stdin, process.stdout
        self._error_reader = asyncio.create_task(self._read_errors(process.stderr))

    @classmethod
    async def start(cls, command: list[str], log: Log) -> AgentProcess:
        """In a process group of its own, so that the signal which ends an attempt leaves time to cancel."""
        process = await asyncio.create_subprocess_exec(
            *command,
            stdin=PIPE,
            stdout=PIPE,
            stderr=PIPE,
            env=children.with_spare_copies(os.environ),
            limit=LONGEST_LINE,
            start_new_session=True,
        )
        return cls(process, log)

    @property
    def exit_code(self) -> int | None:
        return self._process.returncode

    async def send(self, message: Message) -> None:
        self._input.write(f"{json.dumps(message)}\n".encode())
        await self._input.drain()

    async def receive(self) -> Message | None:
        while True:
            try:
                line = await self._output.readline()
            except ValueError:
                # It may have been an answer that would now be awaited in vain.
                self.sent_huge_line = True
                return None
            if not line:
                return None
            noise, message = _split(line)
            self._note_noise(noise)
            if message:
                self.last_result = message.get("result", self.last_result)
                return message
            await asyncio.sleep(0)  # A flood must not keep a cancellation waiting.

    async def close(self) -> None:
        self._input.close()

    async def exited(self) -> None:
        """asyncio's own wait also waits for the pipes, which a child of the agent's may hold open."""
        while self.exit_code is None:
            await asyncio.sleep(_LOOK_SECONDS)

    async def end(self) -> None:
        await self.close()
        for next_signal in (signal.SIGTERM, signal.SIGKILL):
            with suppress(TimeoutError):
                await asyncio.wait_for(self.exited(), _SECONDS_TO_EXIT)
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, next_signal)
        await asyncio.wait([self._error_reader], timeout=_SECONDS_TO_EXIT)

    async def _read_errors(self, errors: asyncio.StreamReader) -> None:
        while not errors.at_eof():
            with suppress(ValueError):  # A line over the limit is dropped.
                self._note_noise(await errors.readline())
            await asyncio.sleep(0)

    def _note_noise(self, data: bytes) -> None:
        self._log.noise(data)
        if data.strip():
            self.last_noise = f"{self.last_noise}{data[-2000:].decode(errors='replace')}"[-2000:]


def _split(line: bytes) -> tuple[bytes, Message | None]:
    """The noise on a line, and the message that ends it."""
    start = line.find(b"{")
    for _ in range(_MOST_BRACES_IN_NOISE):
        if start < 0:
            break
        with suppress(ValueError, RecursionError):
            message = json.loads(line[start:].decode(errors="replace"))
            if "jsonrpc" in message:
                return line[:start], message
        start = line.find(b"{", start + 1)
    return line, None
