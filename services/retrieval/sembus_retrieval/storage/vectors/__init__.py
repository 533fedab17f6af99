"""Vectors, and the search for the nearest."""
