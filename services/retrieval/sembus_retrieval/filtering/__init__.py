"""Deciding filters from columns in memory. No I/O."""
