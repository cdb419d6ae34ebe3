"""Reading the stores of other tools, and lanemem's own export. A source is never changed."""
