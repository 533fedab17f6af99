"""`sembus judge`: a language model as a group's judge."""
