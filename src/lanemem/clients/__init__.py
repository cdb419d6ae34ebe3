"""The coding agents that lanes can run: how each is started and wired up, and what its output says."""
