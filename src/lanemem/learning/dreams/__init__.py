"""Dreams, and the proposer that may join the rules."""
