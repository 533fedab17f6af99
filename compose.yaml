# One NATS server and one of each service: `docker compose up`. See docs/production.md.
name: sembus

services:
  nats:
    extends: {file: deploy/containers.yaml, service: nats}
    ports: ["127.0.0.1:4222:4222"]
    volumes: ["nats:/data"]

  router:
    extends: {file: deploy/containers.yaml, service: service}
    command: [sembus, serve, router]
    volumes: ["router:/data"]

  embedder:
    extends: {file: deploy/containers.yaml, service: service}
    command: [sembus, serve, embedder]
    volumes: ["models:/cache"]

  retrieval:
    extends: {file: deploy/containers.yaml, service: service}
    command: [sembus, serve, retrieval]
    volumes: ["retrieval:/data"]

  consensus:
    extends: {file: deploy/containers.yaml, service: service}
    command: [sembus, serve, consensus]

  gateway:
    extends: {file: deploy/containers.yaml, service: service}
    command: [sembus, serve, gateway]
    ports: ["127.0.0.1:8470:8470"]

volumes: {nats: {}, router: {}, retrieval: {}, models: {}}
