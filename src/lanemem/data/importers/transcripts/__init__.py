"""Claude Code's and Codex's transcripts, of which the fixes and the person's instructions are kept."""
