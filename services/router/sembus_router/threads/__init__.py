"""Conversations: whose a thread is, who has it, and reading it back."""
