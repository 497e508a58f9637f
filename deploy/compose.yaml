# Sayso on one host, behind a proxy that ends TLS. docs/how-to/deploy.md has the steps.
name: sayso

x-sayso: &sayso
  image: ${SAYSO_IMAGE:-sayso}
  pull_policy: never
  env_file: [.env]
  environment:
    SAYSO_DATABASE_URL: postgresql://sayso:${POSTGRES_PASSWORD:?make one with openssl rand -hex 24}@postgres/sayso
    SAYSO_REDIS_URL: redis://redis/0
    SAYSO_SECRET_KEY: ${SAYSO_SECRET_KEY:?make one with sayso keys generate}
    SAYSO_ENCRYPTION_KEYS: ${SAYSO_ENCRYPTION_KEYS:?make one with sayso keys generate}
    SAYSO_PUBLIC_URL: ${SAYSO_PUBLIC_URL:?set it to the address that people use}
  init: true
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped
  depends_on:
    migrate: {condition: service_completed_successfully}
    redis: {condition: service_started}

services:
  migrate:
    <<: *sayso
    command: [migrate]
    restart: "no"
    depends_on:
      postgres: {condition: service_healthy}

  web:
    <<: *sayso
    command: [web, --host, 0.0.0.0]
    ports: ["127.0.0.1:8000:8000"]
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as web; web.urlopen('http://127.0.0.1:8000/healthz', timeout=3)"]
      interval: 10s
      start_period: 30s

  worker:
    <<: *sayso
    command: [worker, /agents/agents.py]
    volumes: ["./agents:/agents:ro"]
    # Only workers get the credentials of tools and models.
    env_file: [.env, {path: tools.env, required: false}]
    # Longer than any tool's timeout, so that a write under way can finish.
    stop_grace_period: 5m
    deploy: {replicas: 2}

  postgres:
    image: postgres:17
    # Each Sayso process opens up to 20.
    command: [postgres, -c, max_connections=200]
    environment:
      POSTGRES_USER: sayso
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD}
    volumes: ["database:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, sayso]
      interval: 2s
      retries: 30
    restart: unless-stopped

  redis:
    image: redis:7
    # It holds nothing that must be kept.
    command: [redis-server, --save, ""]
    restart: unless-stopped

volumes:
  database:
