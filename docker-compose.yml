x-confined: &confined
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  serve:
    <<: *confined
    build: { context: ., target: serve }
    image: sevscore
    command: [serve, /models]
    ports: ["127.0.0.1:${HOST_PORT:-8000}:8000"]
    volumes: ["./models:/models:ro"]
    environment:
      # Safe only because the port above is on the host's loopback. Keys, if given, are still enforced.
      SEVSCORE_ANONYMOUS: "true"
      SEVSCORE_API_KEYS:
      # With several models in ./models, the service is unhealthy until this names the one that /score uses:
      #   SEVSCORE_DEFAULT=ward docker compose up
      SEVSCORE_DEFAULT:
      # To record answers in the database below, which then holds patient data:
      #   export POSTGRES_PASSWORD=… SEVSCORE_AUDIT=postgresql://sevscore@postgres/sevscore
      #   docker compose --profile postgres up
      SEVSCORE_AUDIT:
      PGPASSWORD: ${POSTGRES_PASSWORD:-}
    # This also starts the service again if its database was not yet up.
    restart: unless-stopped
    stop_grace_period: 30s

  # It has no port on the host, and does not start without a password.
  postgres:
    <<: *confined
    profiles: [postgres]
    image: postgres:17-bookworm
    user: postgres
    tmpfs: [/tmp, /var/run/postgresql]
    shm_size: 256mb
    volumes: ["store:/var/lib/postgresql/data"]
    environment:
      POSTGRES_USER: sevscore
      POSTGRES_PASSWORD:
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, sevscore]
      interval: 5s
    restart: unless-stopped
    stop_grace_period: 60s

  train:
    <<: *confined
    profiles: [train]
    build: { context: ., target: train }
    user: "${TRAIN_USER:-1000:1000}"
    network_mode: none
    volumes: ["./data:/project/data:ro", "./models:/project/models"]

volumes:
  store:
