"""Finding and ranking hits in an open index. No NATS."""
