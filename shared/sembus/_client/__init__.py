"""The client: a session, and one part for each area, which `Bus` puts together."""
