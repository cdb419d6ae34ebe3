"""One prompt in a new session, from the agent's start to its end."""

from __future__ import annotations

import asyncio
import os
import shutil
import signal
from contextlib import suppress
from typing import cast

import acp
from acp import schema
from pydantic import ValidationError

import lanemem
from lanemem import limits
from lanemem.acp.listener import Listener
from lanemem.acp.log import Log
from lanemem.acp.process import LONGEST_LINE, AgentProcess
from lanemem.clients import wiring
from lanemem.clients.acp import LOGIN_CODE
from lanemem.config import Settings
from lanemem.errors import describe
from lanemem.text import one_line

_PROTOCOL_VERSION = 1
# Long enough for `npx` to fetch an adapter.
_SECONDS_TO_BEGIN = 120
# The supervisor kills this process three seconds after its signal.
_SECONDS_TO_CANCEL = 1.5
_SECONDS_FOR_LAST_OUTPUT = 0.5
# Beside lanemem's own variables. An agent need pass none of its environment on to a server.
_SERVER_VARIABLES = ("HOME", "PATH", "XDG_DATA_HOME", "XDG_STATE_HOME")
_STOP_REASONS = {
    "max_tokens": "it reached its limit of tokens",
    "max_turn_requests": "it reached its limit of requests",
    "refusal": "its model refused to go on",
    "cancelled": "its turn was cancelled",
}


class _Failure(Exception):
    def __init__(self, complaint: str, code: int | None = None) -> None:
        self.complaint, self.code = complaint, code


class Turn:
    def __init__(self, command: list[str], settings: Settings) -> None:
        self._command = command
        self._log = Log()
        self._listener = Listener(settings, self._log)
        self._session_id: str | None = None
        self._ways_to_log_in: list[str] = []

    async def take(self, prompt: str) -> int:
        """Return the exit code."""
        try:
            await self._run(prompt)
        except _Failure as failure:
            self._log.event("error", message=failure.complaint, code=failure.code)
            return 1
        finally:
            listener = self._listener
            self._log.event("result", message=listener.last_message, refusals=listener.refusals[:10])
        return 0

    async def _run(self, prompt: str) -> None:
        stop = asyncio.Event()
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, stop.set)
        try:
            agent = await AgentProcess.start(self._command, self._log)
        except OSError as error:
            raise _Failure(f"it could not be started: {describe(error)}") from None
        # The other methods of a client are for capabilities that lanemem does not announce.
        connection = acp.connect_to_agent(cast(acp.Client, self._listener), agent)
        talk = asyncio.create_task(self._talk(connection, agent, prompt))
        try:
            ends = [talk, asyncio.create_task(stop.wait()), asyncio.create_task(agent.exited())]
            await asyncio.wait(ends, return_when=asyncio.FIRST_COMPLETED)
            if stop.is_set():
                await self._cancel(connection, talk)
                return
            await asyncio.wait([talk], timeout=_SECONDS_FOR_LAST_OUTPUT)
        finally:
            talk.cancel()
            await agent.end()
            await connection.close()
        self._judge(talk, agent)

    async def _talk(self, connection: acp.core.ClientSideConnection, agent: AgentProcess, prompt: str) -> str:
        """Return the reason for which the turn stopped."""
        async with asyncio.timeout(_SECONDS_TO_BEGIN):
            about = schema.Implementation(name="lanemem", version=lanemem.__version__)
            greeting = await connection.initialize(protocol_version=_PROTOCOL_VERSION, client_info=about)
            if greeting.protocol_version != _PROTOCOL_VERSION:
                raise _Failure(
                    f"it speaks version {greeting.protocol_version} of the protocol, not {_PROTOCOL_VERSION}"
                )
            self._ways_to_log_in = [method.name for method in greeting.auth_methods or ()]
            session = await connection.new_session(cwd=os.getcwd(), mcp_servers=[_server()])
        self._session_id = session.session_id
        text = schema.TextContentBlock(type="text", text=prompt)
        response = await connection.prompt(session_id=session.session_id, prompt=[text])
        if isinstance(agent.last_result, dict) and agent.last_result.get("usage"):
            self._log.event("usage", tokens=agent.last_result["usage"])
        return response.stop_reason

    async def _cancel(self, connection: acp.core.ClientSideConnection, talk: asyncio.Task[str]) -> None:
        self._listener.is_cancelled = True
        self._log.line("[cancelled]")
        if self._session_id is None:
            return
        with suppress(TimeoutError, ConnectionError, acp.RequestError, ValidationError):
            async with asyncio.timeout(_SECONDS_TO_CANCEL):
                await connection.cancel(session_id=self._session_id)
                await talk

    def _judge(self, talk: asyncio.Task[str], agent: AgentProcess) -> None:
        try:
            reason = talk.result()
        except acp.RequestError as error:
            raise _Failure(self._account_of(error), error.code) from None
        except TimeoutError:
            raise _Failure(f"it began no session in {_SECONDS_TO_BEGIN} s. {self._advice()}") from None
        except ValidationError as error:
            first = error.errors()[0]
            place = ".".join(map(str, first["loc"]))
            raise _Failure(f"its answer does not fit the protocol: {place} {first['msg']}") from None
        except (ConnectionError, asyncio.CancelledError, asyncio.InvalidStateError):
            raise _Failure(self._account_of_break(agent)) from None
        if reason in _STOP_REASONS:
            raise _Failure(_STOP_REASONS[reason])

    def _account_of(self, error: acp.RequestError) -> str:
        said = one_line(f"{error} {error.data or ''}", 200)
        if error.code != LOGIN_CODE:
            return said
        program = os.path.basename(self._command[0])
        account = f"it asks you to log in. Start `{program}` in a terminal, log in there, and resume."
        account += f" It said: {said}"
        if self._ways_to_log_in:
            account += f" (It offers: {', '.join(self._ways_to_log_in)}.)"
        return account

    def _account_of_break(self, agent: AgentProcess) -> str:
        if agent.sent_huge_line:
            return f"it sent a line of more than {limits.size_name(LONGEST_LINE)}, and was ended"
        account = f"it ended with {agent.exit_code} before its turn did."
        if self._session_id is None:
            account += f" {self._advice()}"
        return f"{account}\n{agent.last_noise}".strip()

    def _advice(self) -> str:
        return f"Does `{' '.join(self._command)[:200]}` speak the Agent Client Protocol?"


def _server() -> schema.McpServerStdio:
    """The run puts its own lanemem first on a lane's PATH. The protocol wants the whole path."""
    variables = []
    for name, value in os.environ.items():
        if name.startswith("LANEMEM_") or name in _SERVER_VARIABLES:
            variables.append(schema.EnvVariable(name=name, value=value))
    program = shutil.which("lanemem") or "lanemem"
    return schema.McpServerStdio(name=wiring.SERVER, command=program, args=["mcp"], env=variables)
