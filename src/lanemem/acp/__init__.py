"""Driving an agent that speaks the Agent Client Protocol through one attempt, in a process of its own.

To the supervisor it is a client like any other: it reads a prompt, writes a log, and ends on a signal.
"""
