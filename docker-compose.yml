# One node: docker compose up
# Clients connect to amqp://guest:guest@localhost:5672/, the UI is on port 15672.
services:
  warren:
    build: .
    image: warren
    command: [warren, serve]
    restart: unless-stopped
    ports:
      - 127.0.0.1:5672:5672
      - 127.0.0.1:15672:15672
      - 127.0.0.1:5552:5552
      - 127.0.0.1:15692:15692
    volumes:
      - data:/var/lib/rabbitmq
    healthcheck:
      test: [CMD, warren, cluster, status]
      interval: 5s
      timeout: 5s
      retries: 3
      start_period: 30s

volumes:
  data:
