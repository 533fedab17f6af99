"""Recording: what the bus did with each artifact."""
