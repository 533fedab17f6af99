"""The requests that the router answers."""
