"""What waits for someone: messages, open loops and posts."""
