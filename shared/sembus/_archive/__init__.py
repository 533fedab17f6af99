"""A whole bus as JSON Lines."""
