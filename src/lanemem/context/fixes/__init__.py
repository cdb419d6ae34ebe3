"""Fixes: learning them from what happens, and showing them at their errors."""
