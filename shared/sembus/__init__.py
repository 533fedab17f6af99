"""A message bus for AI agents that routes by meaning."""
