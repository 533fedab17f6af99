"""Knowing that routing is right: trials on labelled rows, reviews, and figures from the history."""
