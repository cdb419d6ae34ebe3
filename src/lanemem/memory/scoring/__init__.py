"""Ranking: gathering candidates, measuring their signals, and weighing those."""
