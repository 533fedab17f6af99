"""Who gets an artifact, and why. No I/O."""
