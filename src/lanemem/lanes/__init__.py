"""One lane: its checklist, worktree, prompts and attempts, and the merge of its work."""
