"""A whole bus on this machine: a nats-server and each service, as child processes."""
