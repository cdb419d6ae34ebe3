"""Joins the queue and memory: writing, draining, and reading what was written."""
