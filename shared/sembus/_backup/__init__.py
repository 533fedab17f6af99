"""A running bus as JetStream snapshots in a folder, with its waiting deliveries."""
