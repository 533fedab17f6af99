"""Routing: from the log to the decision on who gets each artifact."""
