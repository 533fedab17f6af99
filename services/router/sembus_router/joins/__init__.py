"""Joins and batches."""
