"""Whole runs and their merge queue, and background work: the worker, cron and the heartbeat."""
