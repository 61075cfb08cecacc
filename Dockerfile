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
    && ln -s warren /out/bin/rabbitmq-plugins \
    && ln -s warren /out/bin/rabbitmq-server \
    && mkdir -p /out/data/mnesia /out/etc/conf.d \
    && touch /out/etc/rabbitmq.conf \
    && cp packaging/10-defaults.conf /out/etc/conf.d/ \
    && chmod -R a+rX /out/etc

# The runtime image has a shell, for health checks of the CMD-SHELL kind.
FROM ${RUNTIME_IMAGE}
COPY --from=build /out/bin/ /usr/local/bin/
COPY --from=build /out/etc/ /etc/rabbitmq/
# The volume and the user are those of RabbitMQ's image too, so that its volumes fit.
COPY --from=build --chown=999:999 /out/data/ /var/lib/rabbitmq/
USER 999:999
# No listener or file is named here: a variable would beat what a mounted file says.
ENV WARREN_DEFAULT_BIND=0.0.0.0 \
    WARREN_CONFIG_DIR=/etc/rabbitmq \
    RABBITMQ_MNESIA_BASE=/var/lib/rabbitmq/mnesia
VOLUME /var/lib/rabbitmq
EXPOSE 5672 5671 15672 15671 5552 15692
HEALTHCHECK --interval=5s --timeout=5s --start-period=30s --retries=3 CMD ["rabbitmq-diagnostics", "-q", "check_running"]
CMD ["warren", "serve"]
