"""What goes on between a person's commands: the worker, cron jobs and the heartbeat."""
