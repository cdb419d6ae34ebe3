"""What happens by the clock: jobs, chores and the heartbeat."""
