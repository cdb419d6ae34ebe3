"""Joins the queue and memory for callers."""
