# Postgres and the server, with secrets and a TLS certificate that are made on first start.
#   docker compose up --wait
#   docker compose exec server stridegate subject list
name: stridegate

x-stridegate: &stridegate
  build: .
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  # The database's password has a volume of its own, so that Postgres never sees the master key.
  secrets:
    <<: *stridegate
    entrypoint: [sh, -c]
    command: ["stridegate-server secrets /secrets && cp -p /secrets/database.password /data/"]
    environment:
      STRIDEGATE_HOSTS: localhost,127.0.0.1,server,${STRIDEGATE_HOST:-localhost}
    volumes: ["secrets:/secrets", "password:/data"]
    network_mode: none

  postgres:
    image: postgres:17-bookworm
    restart: unless-stopped
    environment:
      POSTGRES_USER: stridegate
      POSTGRES_PASSWORD_FILE: /password/database.password
    volumes: ["password:/password:ro", "database:/var/lib/postgresql/data"]
    networks: [database]
    depends_on:
      secrets: { condition: service_completed_successfully }
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, stridegate]
      interval: 2s
      retries: 30

  server:
    <<: *stridegate
    restart: unless-stopped
    stop_grace_period: 20s
    environment:
      STRIDEGATE_DATABASE_URL: postgres://stridegate@postgres/stridegate
      STRIDEGATE_DATABASE_PASSWORD_FILE: /secrets/database.password
      STRIDEGATE_MASTER_KEY_FILE: /secrets/master.key
      STRIDEGATE_LISTEN: 0.0.0.0:50051
      STRIDEGATE_HTTP_LISTEN: 0.0.0.0:8443
      STRIDEGATE_TLS_CERT: /secrets/tls.crt
      STRIDEGATE_TLS_KEY: /secrets/tls.key
      # For the command line inside the container.
      STRIDEGATE_SERVER: https://localhost:50051
      STRIDEGATE_CA_CERT: /secrets/tls.crt
    volumes: ["secrets:/secrets:ro", "data:/data"]
    networks: [default, database]
    ports: ["${STRIDEGATE_BIND:-127.0.0.1}:50051:50051", "${STRIDEGATE_BIND:-127.0.0.1}:8443:8443"]
    depends_on:
      postgres: { condition: service_healthy }
    healthcheck:
      test: [CMD, stridegate, health]
      interval: 5s
      retries: 12

networks:
  database: { internal: true }

volumes:
  secrets:
  password:
  database:
  data:
