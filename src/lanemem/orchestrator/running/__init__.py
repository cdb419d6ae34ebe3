"""Whole runs: starting, supervising and reporting on them."""
