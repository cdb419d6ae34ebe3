"""Lessons, loops, posts and associations, each computed from its entries."""
