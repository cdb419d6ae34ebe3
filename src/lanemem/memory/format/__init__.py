"""Memories in words, for a prompt or a terminal."""
