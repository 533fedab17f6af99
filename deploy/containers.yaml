# What the containers of compose.yaml and compose.cluster.yaml share.
services:
  nats:
    image: nats:2.14.5-alpine
    command: [--config, /etc/nats/nats.conf]
    restart: unless-stopped
    volumes: ["./nats.conf:/etc/nats/nats.conf:ro"]
    healthcheck:
      test: [CMD, wget, -q, --spider, "http://127.0.0.1:8222/healthz"]
      interval: 5s

  service:
    build: {context: .., dockerfile: deploy/Dockerfile}
    user: "10001:10001"
    restart: unless-stopped
    init: true
    stop_grace_period: 25s
    # Any setting may stand in .env at the top of the checkout, such as the lines of auth/services.env.
    env_file: [{path: ../.env, required: false}, from-shell.env]
    environment:
      SEMBUS_URL: nats://nats:4222
      SEMBUS_DATA_DIR: /data
      SEMBUS_HTTP_HOST: 0.0.0.0
      SEMBUS_SERVICE_PORT: "8470"
    healthcheck:
      test: [CMD, python, -c, "import http.client as h, sys; c = h.HTTPConnection('127.0.0.1:8470'); c.request('GET', '/readyz'); sys.exit(c.getresponse().status != 200)"]
      interval: 10s
      # The first start downloads and converts the model.
      start_period: 5m
