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
    restart: unless-stopped
    stop_grace_period: 30s

  train:
    <<: *confined
    profiles: [train]
    build: { context: ., target: train }
    user: "${TRAIN_USER:-1000:1000}"
    network_mode: none
    volumes: ["./data:/project/data:ro", "./models:/project/models"]
