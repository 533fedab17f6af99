"""What a group decides beyond the score: its settings, its fallback and its judge."""
