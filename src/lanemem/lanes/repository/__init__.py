"""Git: commands, worktrees and commits."""
