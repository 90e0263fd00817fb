# Turns docker-compose.yaml's NATS into three servers, any one of which may be lost.
#
#   docker compose -f docker-compose.yaml -f docker-compose.replicated.yaml up --build
#
# A project of its own, because one server's streams do not become replicated ones.
name: muster-replicated

x-nats: &nats
  extends: {file: docker-compose.yaml, service: nats}
  command: nats-server --config /nats-replicated.conf
  configs: [nats-replicated.conf]

x-routes: &routes
  MUSTER_PEERS: nats nats-2 nats-3

x-service: &service
  environment:
    MUSTER_NATS_HOSTS: nats nats-2 nats-3
  depends_on:
    nats-2: {condition: service_healthy}
    nats-3: {condition: service_healthy}

services:
  nats:
    command: nats-server --config /nats-replicated.conf
    configs: [nats-replicated.conf]
    environment: {<<: *routes, MUSTER_SERVER_NAME: nats}

  nats-2:
    <<: *nats
    environment: {<<: *routes, MUSTER_SERVER_NAME: nats-2}
    volumes: ["nats-2:/var/tmp"]
    ports: !override ["127.0.0.1:${MUSTER_PORT_2:-4223}:4222"]

  nats-3:
    <<: *nats
    environment: {<<: *routes, MUSTER_SERVER_NAME: nats-3}
    volumes: ["nats-3:/var/tmp"]
    ports: !override ["127.0.0.1:${MUSTER_PORT_3:-4224}:4222"]

  validate: *service
  assemble: *service
  place: *service
  bind: *service
  observe: *service
  preempt: *service
  failure: *service
  advise: *service
  gateway: *service

configs:
  muster.yaml: {file: deploy/muster-replicated.yaml}
  nats-replicated.conf: {file: deploy/nats-replicated.conf}

volumes:
  nats-2:
  nats-3:
