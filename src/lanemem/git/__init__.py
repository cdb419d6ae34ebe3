"""Git: the repository, its worktrees, commits and merges."""
