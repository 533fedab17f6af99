# One NATS server and one of each service: `docker compose up`, with Compose 2.24 or newer.
# See docs/production.md.
name: sembus

x-service: &service
  extends: {file: deploy/containers.yaml, service: service}
  depends_on: &after-auth {auth: {condition: service_completed_successfully}}

services:
  # Makes the passwords at the first start, and says how to sign in.
  auth:
    extends: {file: deploy/containers.yaml, service: auth}

  nats:
    extends: {file: deploy/containers.yaml, service: nats}
    depends_on: *after-auth
    ports: ["127.0.0.1:4222:4222"]
    volumes: ["nats:/data"]

  router:
    <<: *service
    command: [sembus, serve, router]
    volumes: ["router:/data"]

  embedder:
    <<: *service
    command: [sembus, serve, embedder]
    volumes: ["models:/cache"]

  retrieval:
    <<: *service
    command: [sembus, serve, retrieval]
    volumes: ["retrieval:/data"]

  consensus:
    <<: *service
    command: [sembus, serve, consensus]

  gateway:
    <<: *service
    command: [sembus, serve, gateway]
    ports: ["127.0.0.1:8470:8470"]

volumes: {secrets: {}, nats: {}, router: {}, retrieval: {}, models: {}}
