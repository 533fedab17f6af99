"""Who may connect, and the NATS configuration that holds each agent to its own name."""
