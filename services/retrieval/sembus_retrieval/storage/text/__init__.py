"""Words and passages."""
