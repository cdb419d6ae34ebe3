"""Processes, ports, signals and faults of the machine."""
