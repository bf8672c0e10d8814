# vericlust init DIR
# docker compose --env-file DIR/compose.env up --build --scale worker-a=3 --scale verifier=2
name: vericlust

x-service: &service
  image: vericlust
  pull_policy: never
  user: ${VERICLUST_USER:?pass --env-file DIR/compose.env}
  init: true
  restart: unless-stopped
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  stop_grace_period: 30s
  environment:
    VERICLUST_REDIS: redis://redis:${VERICLUST_PORT}
  depends_on:
    redis: {condition: service_healthy}
  healthcheck:
    test: [CMD-SHELL, "find /tmp/healthy -newermt '15 seconds ago' | grep -q ."]
    interval: 5s
    start_period: 60s

services:
  redis:
    <<: *service
    build: {context: ., dockerfile: infra/Dockerfile}
    # The redis.conf of 0.1.0 asks for snapshots, which hold rows.
    command:
      - sh
      - -c
      - >-
        rm -f dump.rdb temp-*.rdb &&
        exec redis-server redis.conf --save "" --acllog-max-len 0 --bind "${VERICLUST_BIND:-0.0.0.0}"
    working_dir: /var/lib/redis
    environment: {}
    depends_on: {}
    volumes: ["${VERICLUST_DIR}/redis:/var/lib/redis"]
    ports: ["${VERICLUST_PUBLISH:-127.0.0.1}:${VERICLUST_PORT}:${VERICLUST_PORT}"]
    networks: [trusted, gateway, pool-a, pool-b]
    healthcheck:
      test: [CMD, bash, -c, ": </dev/tcp/127.0.0.1/${VERICLUST_PORT}"]
      interval: 2s

  owner:
    <<: *service
    command: [vericlust, owner, /run/secrets/owner.toml, --state, /var/lib/vericlust/state,
              --health-file, /tmp/healthy]
    environment:
      VERICLUST_REDIS: redis://redis:${VERICLUST_PORT}
      # These are used only after `init --store`.
      AWS_ENDPOINT_URL: ${AWS_ENDPOINT_URL:-http://store:9000}
      AWS_REGION: ${AWS_REGION:-us-east-1}
      AWS_ACCESS_KEY_ID: "${AWS_ACCESS_KEY_ID:-}"
      AWS_SECRET_ACCESS_KEY: "${AWS_SECRET_ACCESS_KEY:-}"
    secrets: [owner.toml, settings.toml]
    volumes:
      - ledger:/var/lib/vericlust
      - owner-kernels:/var/cache/vericlust
      # The record of the first start must outlast `down -v`. Docker would make the folder root's.
      - type: bind
        source: ${VERICLUST_DIR}/started
        target: /run/secrets/started
        bind: {create_host_path: false}
    networks: [trusted]

  verifier:
    <<: *service
    command: [vericlust, verifier, /run/secrets/verifier.toml, --slots, "1",
              --cache, /var/cache/shards, --health-file, /tmp/healthy]
    secrets: [verifier.toml]
    volumes: ["verifier-kernels:/var/cache/vericlust", "verifier-shards:/var/cache/shards"]
    networks: [trusted]

  # The HTTP API, the dashboard and webhooks. Its proxy is Docker's, from the host's loopback.
  gateway:
    <<: *service
    profiles: [http]
    command: [vericlust, serve, /run/secrets/gateway.toml, --host, "${VERICLUST_BIND:-0.0.0.0}",
              --port, "${VERICLUST_HTTP_PORT:-8390}", --proxy, 0.0.0.0/0,
              --hostname, "${VERICLUST_HOSTNAME:-localhost}"]
    environment:
      VERICLUST_REDIS: redis://redis:${VERICLUST_PORT}
      TMPDIR: /var/lib/vericlust  # /tmp is memory.
    secrets: [gateway.toml]
    volumes: ["uploads:/var/lib/vericlust"]
    ports: ["127.0.0.1:${VERICLUST_HTTP_PORT:-8390}:${VERICLUST_HTTP_PORT:-8390}"]
    networks: [gateway]
    healthcheck:
      test:
        - CMD
        - python
        - -c
        - >-
          import http.client; gateway = http.client.HTTPConnection("127.0.0.1", ${VERICLUST_HTTP_PORT:-8390});
          gateway.request("GET", "/healthz"); assert gateway.getresponse().status == 200
      interval: 5s
      start_period: 60s

  # Compiled kernels are code, so no pool shares their cache with anyone else.
  worker-a:
    <<: *service
    image: vericlust-worker
    build: {context: ., dockerfile: infra/Dockerfile, target: worker}
    command: [vericlust, worker, /run/secrets/a.toml, --slots, "1",
              --cache, /var/cache/shards, --health-file, /tmp/healthy]
    secrets: [a.toml]
    volumes: ["a-kernels:/var/cache/vericlust", "a-shards:/var/cache/shards"]
    networks: [pool-a]

  worker-b:
    <<: *service
    image: vericlust-worker
    command: [vericlust, worker, /run/secrets/b.toml, --slots, "1",
              --cache, /var/cache/shards, --health-file, /tmp/healthy]
    secrets: [b.toml]
    volumes: ["b-kernels:/var/cache/vericlust", "b-shards:/var/cache/shards"]
    networks: [pool-b]

  # An S3 server with the bucket `vericlust`, for `init --store s3://vericlust`.
  store:
    <<: *service
    profiles: [store]
    image: vericlust-store
    build: {context: ., dockerfile: infra/Dockerfile, target: store}
    # Without keys, MinIO would accept its well-known default ones.
    command:
      - sh
      - -c
      - >-
        : "$${MINIO_ROOT_USER:?set AWS_ACCESS_KEY_ID}" "$${MINIO_ROOT_PASSWORD:?set AWS_SECRET_ACCESS_KEY}" &&
        mkdir -p /var/lib/minio/data/vericlust &&
        exec minio server --quiet --certs-dir /tmp/certs
        --address "${VERICLUST_BIND:-0.0.0.0}:${VERICLUST_STORE_PORT:-9000}" /var/lib/minio/data
    environment:
      MINIO_ROOT_USER: "${AWS_ACCESS_KEY_ID:-}"
      MINIO_ROOT_PASSWORD: "${AWS_SECRET_ACCESS_KEY:-}"
      MINIO_UPDATE: "off"
      MINIO_BROWSER: "off"
      HOME: /tmp/
    depends_on: {}
    volumes: ["objects:/var/lib/minio"]
    networks: [trusted, pool-a, pool-b]
    healthcheck:
      test: [CMD, bash, -c, ": </dev/tcp/127.0.0.1/${VERICLUST_STORE_PORT:-9000}"]
      interval: 2s

secrets:
  owner.toml: {file: "${VERICLUST_DIR}/owner.toml"}
  settings.toml: {file: "${VERICLUST_DIR}/settings.toml"}
  verifier.toml: {file: "${VERICLUST_DIR}/verifier.toml"}
  gateway.toml: {file: "${VERICLUST_DIR}/gateway.toml"}
  a.toml: {file: "${VERICLUST_DIR}/pools/a.toml"}
  b.toml: {file: "${VERICLUST_DIR}/pools/b.toml"}

volumes:
  ledger:
  owner-kernels:
  verifier-kernels:
  a-kernels:
  b-kernels:
  verifier-shards:
  a-shards:
  b-shards:
  objects:
  uploads:

networks:
  trusted:
  gateway:
  pool-a:
  pool-b:
