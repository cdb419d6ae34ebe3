"""What an agent is told, and what is captured of its work."""
