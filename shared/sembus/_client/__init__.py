"""The client. `Bus` is a session plus one mixin for each area."""
