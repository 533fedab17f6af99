# Three NATS servers with three routers and two of each other service: `docker compose -f deploy/compose.cluster.yaml up`.
name: sembus-cluster

x-peers: &peers {PEERS: "nats-1:6222 nats-2:6222 nats-3:6222"}

x-server: &server
  extends: {file: containers.yaml, service: nats}
  depends_on: &after-auth {auth: {condition: service_completed_successfully}}

x-service: &service
  extends: {file: containers.yaml, service: service}
  depends_on: *after-auth
  deploy: {replicas: 2}
  environment:
    SEMBUS_URL: nats://nats-1:4222,nats://nats-2:4222,nats://nats-3:4222
    SEMBUS_REPLICAS: "3"

services:
  auth:
    extends: {file: containers.yaml, service: auth}

  nats-1:
    <<: *server
    environment: {<<: *peers, SERVER_NAME: nats-1}
    ports: ["127.0.0.1:4222:4222"]
    volumes: ["nats-1:/data"]

  nats-2:
    <<: *server
    environment: {<<: *peers, SERVER_NAME: nats-2}
    ports: ["127.0.0.1:4223:4222"]
    volumes: ["nats-2:/data"]

  nats-3:
    <<: *server
    environment: {<<: *peers, SERVER_NAME: nats-3}
    ports: ["127.0.0.1:4224:4222"]
    volumes: ["nats-3:/data"]

  # Replicas that share a volume each lock a folder of their own in it.
  router:
    <<: *service
    command: [sembus, serve, router]
    deploy: {replicas: 3}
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
    ports: ["127.0.0.1:8470-8471:8470"]

volumes: {secrets: {}, nats-1: {}, nats-2: {}, nats-3: {}, router: {}, retrieval: {}, models: {}}
