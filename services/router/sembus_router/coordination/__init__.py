"""Coordinating: joins, batches, delays and schedules."""
