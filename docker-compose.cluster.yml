# Three nodes: docker compose -f docker-compose.cluster.yml up
# Node i is published on the usual ports plus i. The peer port is not published.
name: warren-cluster

x-environment: &environment
  WARREN_CLUSTER: 0.0.0.0:25672
  WARREN_PEERS: n0=n0:25672,n1=n1:25672,n2=n2:25672
  # The default is for trying things out. Whoever has the secret is a trusted node.
  WARREN_CLUSTER_SECRET: ${WARREN_CLUSTER_SECRET:-only-for-trying-warren-out}

x-node: &node
  build: .
  command: [warren, serve]
  restart: unless-stopped
  healthcheck:
    test: [CMD, warren, cluster, status]
    interval: 5s
    timeout: 5s
    retries: 3
    start_period: 30s

services:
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

volumes:
  n0:
  n1:
  n2:
