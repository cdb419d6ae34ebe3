"""What runs above single lanes: whole runs, the worker and the inbox."""
