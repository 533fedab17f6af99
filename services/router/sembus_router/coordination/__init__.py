"""Coordinating: joins and batches."""
