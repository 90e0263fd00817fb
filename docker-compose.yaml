# NATS, one container for each service, and one in which members run.
#
#   docker compose up --build
#
# docs/compose.md is the manual.
name: muster

x-confined: &confined
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-probe: &probe
  interval: 5s
  timeout: 3s
  start_period: 1m

# members builds the image, and the services use it.
x-image: &image
  image: muster:compose
  pull_policy: never

x-service: &service
  <<: [*confined, *image]
  read_only: true
  environment: &environment
    # The muster that is first on this PATH finds the tokens, and then runs the real one.
    PATH: /opt/compose:/usr/local/bin:/usr/bin:/bin
    MUSTER_NATS_HOSTS: nats
    # An empty token means the one that nats made at first start.
    MUSTER_TOKEN: ${MUSTER_TOKEN:-}
    MUSTER_METRICS_TOKEN: ${MUSTER_METRICS_TOKEN:-}
    OTEL_EXPORTER_OTLP_ENDPOINT: # passed on, if set
  configs: [muster.yaml]
  volumes: [&tokens "tokens:/run/tokens:ro"]
  networks: [control]
  depends_on:
    nats: {condition: service_healthy}
  healthcheck:
    <<: *probe
    test: [CMD, wget, -q, -Y, "off", -O, /dev/null, "http://127.0.0.1:9464/readyz"]

services:
  nats:
    <<: *confined
    image: nats:2.15-alpine
    entrypoint: [sh, /start-nats.sh]
    init: true # a container's first process cannot be killed from within
    command: nats-server --config /nats.conf
    user: "10001:10001"
    read_only: true
    environment:
      MUSTER_TOKEN: ${MUSTER_TOKEN:-}
    configs: [nats.conf, start-nats.sh]
    # A new volume takes the mode of the folder that it covers, and the image
    # has no folder for data that anyone but root may write to.
    volumes: ["nats:/var/tmp", "tokens:/tmp"]
    networks: [control]
    ports: ["127.0.0.1:${MUSTER_PORT:-4222}:4222"]
    healthcheck:
      <<: *probe
      test: [CMD, wget, -q, -Y, "off", -O, /dev/null, "http://127.0.0.1:8222/healthz"]

  validate:
    <<: *service
    command: serve validate --config /muster.yaml --metrics-addr :9464 --wait 1m

  assemble:
    <<: *service
    command: serve assemble --config /muster.yaml --metrics-addr :9464 --wait 1m

  place:
    <<: *service
    command: serve place --config /muster.yaml --metrics-addr :9464 --wait 1m

  bind:
    <<: *service
    command: serve bind --config /muster.yaml --metrics-addr :9464 --wait 1m --data /var/lib/muster --allow-local-processes
    volumes: [*tokens, "cluster:/var/lib/muster"]

  observe:
    <<: *service
    command: serve observe --config /muster.yaml --metrics-addr :9464 --wait 1m --data /var/lib/muster
    volumes: [*tokens, "cluster:/var/lib/muster"]

  preempt:
    <<: *service
    command: serve preempt --config /muster.yaml --metrics-addr :9464 --wait 1m

  failure:
    <<: *service
    command: serve failure --config /muster.yaml --metrics-addr :9464 --wait 1m

  advise:
    <<: *service
    command: serve advise --config /muster.yaml --metrics-addr :9464 --wait 1m

  gateway:
    <<: *service
    command: serve gateway --config /muster.yaml --metrics-addr :9464 --wait 1m --http-addr :4280
    environment:
      <<: *environment
      MUSTER_HTTP_READ_TOKEN: ${MUSTER_HTTP_READ_TOKEN:-}
      # It grants a shell in members, so none is made, and until it is set HTTP only reads.
      MUSTER_HTTP_TOKEN: ${MUSTER_HTTP_TOKEN:-}
    # A range, so that each replica finds a port.
    ports: ["127.0.0.1:${MUSTER_HTTP_PORTS:-4280-4289}:4280"]

  # Whoever can submit has a shell here, so it gets neither a token nor the services'
  # network. It depends on nothing, so that nothing's restart takes it along.
  members:
    <<: [*confined, *image]
    build: {context: ., dockerfile: deploy/Dockerfile}
    command: runner --data /var/lib/muster
    init: true # reaps the processes that members leave behind
    volumes: ["cluster:/var/lib/muster"]
    networks: [members]
    healthcheck:
      <<: *probe
      # The container ends with the runner, whose only need is the volume.
      test: [CMD, touch, /var/lib/muster/healthy]

configs:
  muster.yaml: {file: deploy/muster.yaml}
  nats.conf: {file: deploy/nats.conf}
  start-nats.sh: {file: deploy/compose/start-nats.sh}

networks:
  control:
  members:

volumes:
  nats:
  cluster:
  tokens:
