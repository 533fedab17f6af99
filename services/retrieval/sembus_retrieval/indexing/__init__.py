"""From the log into the index."""
