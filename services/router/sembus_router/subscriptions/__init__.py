"""Who subscribes to what, and the consumers from which they pull."""
