"""The coding agents that lanes can run: how each is started, and what its output says.

`wiring` has the hooks and the MCP server of each client, for lanes and for `connect` alike.
"""
