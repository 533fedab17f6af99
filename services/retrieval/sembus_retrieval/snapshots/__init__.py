"""Copies of the index in the object store of JetStream, from which a new replica starts."""
