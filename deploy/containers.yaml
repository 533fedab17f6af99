# What the containers of compose.yaml and compose.cluster.yaml share.
# Any setting may stand in .env at the top of the checkout, or come from the shell.
services:
  auth:
    build: {context: .., dockerfile: deploy/Dockerfile}
    user: "10001:10001"
    command:
      - sh
      - -c
      - >-
        sembus auth --setup >/dev/null &&
        echo 'To sign in at http://127.0.0.1:8470, paste the SEMBUS_PASSWORD that this prints:' &&
        echo '  docker compose run --rm auth sembus auth --operator admin --env'
    env_file: [{path: ../.env, required: false}, from-shell.env]
    environment:
      SEMBUS_DATA_DIR: /secrets
    volumes: ["secrets:/secrets"]

  nats:
    image: nats:2.15.1-alpine
    command: [sh, /etc/nats/start.sh]
    restart: unless-stopped
    env_file: [{path: ../.env, required: false}, from-shell.env]
    volumes: ["./nats:/etc/nats:ro", "secrets:/secrets:ro"]
    healthcheck:
      test: [CMD, wget, -q, --spider, "http://127.0.0.1:8222/healthz"]
      interval: 5s

  service:
    build: {context: .., dockerfile: deploy/Dockerfile}
    user: "10001:10001"
    restart: unless-stopped
    init: true
    stop_grace_period: 25s
    env_file: [{path: ../.env, required: false}, from-shell.env]
    environment:
      SEMBUS_URL: nats://nats:4222
      SEMBUS_DATA_DIR: /data
      SEMBUS_HTTP_HOST: 0.0.0.0
      SEMBUS_SERVICE_PORT: "8470"
      SEMBUS_AUTH_FILE: /secrets/auth/services.env
      # An agent's password in .env must not replace the services' own.
      SEMBUS_USER: ""
      SEMBUS_PASSWORD: ""
    volumes: ["secrets:/secrets:ro"]
    healthcheck:
      test: [CMD, python, -c, "import http.client as h, sys; c = h.HTTPConnection('127.0.0.1:8470'); c.request('GET', '/readyz'); sys.exit(c.getresponse().status != 200)"]
      interval: 10s
      # The first start downloads and converts the model.
      start_period: 5m
