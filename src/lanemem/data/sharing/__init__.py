"""Memories as files in `.agents/memory`, which a team reviews and clones like any other."""
