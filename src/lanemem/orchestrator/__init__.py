"""A whole run: its start, its supervisor and merge queue, and its report."""
