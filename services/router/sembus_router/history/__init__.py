"""What the bus did with each artifact: the verdicts, and what became of each delivery."""
