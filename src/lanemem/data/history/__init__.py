"""`import --git`: the current branch's commits as memories."""
