ARG BUILD_IMAGE=golang:1.26-alpine
ARG RUNTIME_IMAGE=alpine:3.22

FROM ${BUILD_IMAGE} AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
# Scripts written for RabbitMQ's image call its tools by these names.
RUN CGO_ENABLED=0 go build -trimpath -ldflags=-s -o /out/bin/warren ./cmd/warren \
    && ln -s warren /out/bin/rabbitmqctl \
    && ln -s warren /out/bin/rabbitmq-diagnostics \
    && mkdir -p /out/data /out/etc/conf.d \
    && touch /out/etc/rabbitmq.conf \
    && echo 'loopback_users.guest = false' >/out/etc/conf.d/10-defaults.conf

# The runtime image has a shell, for health checks of the CMD-SHELL kind.
FROM ${RUNTIME_IMAGE}
COPY --from=build /out/bin/ /usr/local/bin/
# As in RabbitMQ's image, guest may log in from outside the container.
COPY --from=build /out/etc/ /etc/rabbitmq/
COPY --from=build --chown=10001:10001 /out/data/ /var/lib/warren/
USER 10001:10001
ENV WARREN_CONFIG=/etc/rabbitmq/rabbitmq.conf \
    WARREN_DATA=/var/lib/warren \
    WARREN_AMQP=0.0.0.0:5672 \
    WARREN_HTTP=0.0.0.0:15672 \
    WARREN_STREAM=0.0.0.0:5552 \
    WARREN_METRICS=0.0.0.0:15692
VOLUME /var/lib/warren
EXPOSE 5672 15672 5552 15692
HEALTHCHECK --interval=5s --timeout=5s --start-period=30s --retries=3 CMD ["warren", "cluster", "status"]
CMD ["warren", "serve"]
