"""Turning memories into lessons: prepare, propose, judge, commit."""
