"""The requests that retrieval answers."""
