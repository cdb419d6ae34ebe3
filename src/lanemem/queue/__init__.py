"""The way in: envelopes, the queue file and the drain loop. Knows nothing of memory."""
