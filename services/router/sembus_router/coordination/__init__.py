"""Joins, batches, deadlines, delays and schedules."""
