"""Runs matching: fetches the vectors and the fits that it needs."""
