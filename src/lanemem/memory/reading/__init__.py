"""The reads. Each is a generator that yields SQL and is sent rows."""
