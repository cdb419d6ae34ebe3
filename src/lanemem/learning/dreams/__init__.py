"""Dreams: the rules that need no model, and the proposer that may join them."""
