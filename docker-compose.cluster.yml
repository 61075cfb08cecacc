# Three nodes: docker compose -f docker-compose.cluster.yml up
# Node i is published on the usual ports plus i. The peer port is not published.
name: warren-cluster

x-environment: &environment
  WARREN_CLUSTER: 0.0.0.0:25672
  WARREN_PEERS: n0=n0:25672,n1=n1:25672,n2=n2:25672
  # Whoever has the secret is a trusted node. A secret of your own beats the generated one.
  WARREN_CLUSTER_SECRET_FILE: /run/warren/secret
  WARREN_CLUSTER_SECRET: ${WARREN_CLUSTER_SECRET:-}

x-node: &node
  build: .
  command: [warren, serve]
  restart: unless-stopped
  depends_on:
    secret: {condition: service_completed_successfully}
  healthcheck:
    test: [CMD, warren, cluster, status]
    interval: 5s
    timeout: 5s
    retries: 3
    start_period: 30s

services:
  # Writes a random secret at the first start, and exits. Its volume is mounted where
  # the image has a directory of the broker's user, so that it may write there.
  secret:
    build: .
    command:
      - sh
      - -ec
      - cd /var/lib/rabbitmq; umask 077; test -s secret || od -An -N32 -tx1 /dev/urandom | tr -d ' \n' >secret
    network_mode: none
    healthcheck: {disable: true}
    volumes:
      - secret:/var/lib/rabbitmq

  n0:
    <<: *node
    environment:
      <<: *environment
      WARREN_NODE: n0
    ports:
      - 127.0.0.1:5672:5672
      - 127.0.0.1:15672:15672
      - 127.0.0.1:5552:5552
      - 127.0.0.1:15692:15692
    volumes:
      - n0:/var/lib/rabbitmq
      - secret:/run/warren:ro

  n1:
    <<: *node
    environment:
      <<: *environment
      WARREN_NODE: n1
    ports:
      - 127.0.0.1:5673:5672
      - 127.0.0.1:15673:15672
      - 127.0.0.1:5553:5552
      - 127.0.0.1:15693:15692
    volumes:
      - n1:/var/lib/rabbitmq
      - secret:/run/warren:ro

  n2:
    <<: *node
    environment:
      <<: *environment
      WARREN_NODE: n2
    ports:
      - 127.0.0.1:5674:5672
      - 127.0.0.1:15674:15672
      - 127.0.0.1:5554:5552
      - 127.0.0.1:15694:15692
    volumes:
      - n2:/var/lib/rabbitmq
      - secret:/run/warren:ro

volumes:
  secret:
  n0:
  n1:
  n2:
