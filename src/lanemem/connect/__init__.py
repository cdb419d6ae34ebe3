"""`lanemem connect`: writing lanemem into a project's client settings, and taking it out again."""
