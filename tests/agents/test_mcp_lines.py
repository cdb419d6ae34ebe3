"""The limit on a line of the MCP server's standard input."""

import json
import subprocess

import pytest

from lanemem import limits
from support import LANEMEM

HELLO = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
PADDING = "<padding>"


def exchange(server, message, size=0):
    line = json.dumps(message)
    line = line.replace(PADDING, "x" * (size - len(line) + len(PADDING)))
    server.stdin.write(line.encode() + b"\n")
    server.stdin.flush()
    return json.loads(server.stdout.readline())


@pytest.mark.parametrize(
    ("message", "request_id"),
    [
        ({"jsonrpc": "2.0", "id": 7, "method": "ping", "params": {"id": 8, "text": PADDING}}, 7),
        ({"method": "ping", "params": {"id": 8, "text": PADDING}, "jsonrpc": "2.0", "id": "a-7"}, "a-7"),
        ({"method": "ping", "params": {"text": PADDING, "id": 8}}, None),
    ],
)
def test_a_long_line_is_refused_and_the_next_is_answered(message, request_id):
    with subprocess.Popen([LANEMEM, "mcp"], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
        assert "result" in exchange(
            server, {"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": HELLO}
        )
        refusal = exchange(server, message, limits.MCP_LINE + 1)
        assert refusal["id"] == request_id and "limit of 16 MiB" in refusal["error"]["message"]
        longest = {"jsonrpc": "2.0", "id": 2, "method": "ping", "params": {"text": PADDING}}
        assert exchange(server, longest, limits.MCP_LINE) == {"jsonrpc": "2.0", "id": 2, "result": {}}
    assert server.returncode == 0


def test_an_endless_line_stops_the_server():
    with open("/dev/zero", "rb") as endless:
        done = subprocess.run([LANEMEM, "mcp"], stdin=endless, capture_output=True, text=True, timeout=60)
    assert done.returncode == 1 and "does not end" in done.stderr and "Traceback" not in done.stderr
