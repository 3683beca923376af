"""Background work: the runner, waking workers, large jobs in parts, and the heartbeat."""
