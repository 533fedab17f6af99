"""From the log to the deliveries."""
