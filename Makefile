# Only Go is needed, except for lint. Options for `make run` go in ARGS.

.PHONY: build run test cluster lint bench fuzz chaos sim sabotage scale compare dist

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

fuzz:
	scripts/fuzz $(ARGS)

# The fault test and the simulator take their options in ARGS too: see docs/testing.md.
chaos:
	go run ./test/chaos $(ARGS)

sim:
	go run ./test/chaos -sim $(ARGS)

sabotage:
	go run ./test/chaos -sim -sabotage fsync -nodes 3 -faults 60 -round 3
	go run ./test/chaos -sim -sabotage classic-fsync -nodes 3 -faults 60 -round 3
	go run ./test/chaos -sim -sabotage majority -nodes 3 -faults 60 -round 3
	go run ./test/chaos -sabotage fsync -nodes 3 -faults 12 -round 1
	go run ./test/chaos -sabotage classic-fsync -nodes 3 -faults 12 -round 1
	go run ./test/chaos -sabotage majority -nodes 3 -faults 12 -round 3

# Large backlogs, many queues and the like, on Linux: see docs/performance.md.
scale: build
	go run ./test/scale $(ARGS)

# Workloads and options go in ARGS: see docs/commands.md.
compare: build
	scripts/compare $(ARGS)

dist:
	scripts/dist $(ARGS)
