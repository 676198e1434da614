# A head and its workers on one machine. No port is published.
#   export RAY_AUTH_TOKEN=$(openssl rand -hex 32) PROJECT=/path/to/project USER_ID=$(id -u)
#   docker compose --file infra/compose.yaml up --build --detach --scale worker=4
#   docker compose --file infra/compose.yaml exec head dvc repro
name: cxr-ray

x-node: &node
  image: cxr-ray
  init: true
  shm_size: 6gb
  environment:
    RAY_AUTH_MODE: token
    RAY_AUTH_TOKEN: ${RAY_AUTH_TOKEN:?set it to a long random secret}
    RAY_ADDRESS: head:6379
  volumes:
    - ${PROJECT:?set it to the project's folder}:/project

services:
  head:
    <<: *node
    build:
      context: ..
      dockerfile: infra/Dockerfile
      args:
        UID: ${USER_ID:-1000}
    command: env -u RAY_ADDRESS ray start --head --block --num-cpus=0 --include-dashboard=false
    healthcheck:
      test: [CMD, ray, health-check, --address=head:6379]
      interval: 10s

  worker:
    <<: *node
    pull_policy: never
    command: ray start --address=head:6379 --block --num-cpus=${WORKER_CPUS:-2}
    depends_on:
      head: {condition: service_healthy}
    deploy:
      replicas: 2
