"""Clients of the MCP server."""

import os

from mcp import Client, StdioServerParameters

from lanemem import Project
from lanemem.mcp.server import make_server
from support import LANEMEM


def spawned(*arguments):
    return Client(StdioServerParameters(command=LANEMEM, args=["mcp", *arguments], env=dict(os.environ)))


def in_process(*tools, **who):
    return Client(make_server(Project(**who), list(tools)))


async def call(client, tool, is_error=False, **arguments):
    result = await client.call_tool(tool, arguments)
    assert result.is_error == is_error and result.structured_content is None, result
    return result.content[0].text
