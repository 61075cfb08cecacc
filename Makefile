# Only Go is needed, except for lint. Options for `make run` go in ARGS.

.PHONY: build run test cluster lint bench

build:
	CGO_ENABLED=0 go build -trimpath -o bin/warren ./cmd/warren

run: build
	bin/warren serve $(ARGS)

cluster: build
	scripts/cluster

test:
	go test ./...

lint:
	.ci/lint

bench:
	go test -p 1 -run '^$$' -bench . -benchmem ./...
