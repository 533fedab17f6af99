"""The index on disk, which is a cache of the log."""
