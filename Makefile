# The map of these targets is in CONTRIBUTING.md.
export CGO_ENABLED ?= 0

.PHONY: run simulate test race test-modules stress fuzz lint vet bench profile soak

run:
	go run ./examples/echo $(ARGS)

# The debug build finds leaks and misuse. It allocates to do so, so the counts need a plain one.
test:
	go test -tags whorldebug ./...
	go test -run Alloc ./...

# Random programs under random seeds, for TIME in all. WHORL_SEED=n in the environment replays one.
simulate: TIME ?= 1m
simulate:
	go test -tags whorldebug -count=1 -timeout 0 -v -run Programs ./internal/simulation $(ARGS) -simulate $(TIME)

race:
	CGO_ENABLED=1 go test -race ./...

test-modules:
	go -C interop test -tags whorldebug ./...
	go -C bench test ./...

stress:
	scripts/stress.sh $(ARGS)

fuzz:
	scripts/fuzz.sh $(or $(TIME),3m) $(ARGS)

lint:
	scripts/each-module.sh golangci-lint run

vet:
	scripts/each-module.sh go vet ./...
	go vet -tags whorldebug ./...
	GOARCH=arm64 go vet ./...
	GOOS=darwin GOARCH=arm64 go vet ./...
	GOOS=windows go vet ./...

bench:
	go -C bench run . $(ARGS)

ROW ?= echo
profile:
	go -C bench run . profile -row $(ROW) $(ARGS)

soak:
	go -C interop run ./soak -time $(or $(TIME),15m) $(ARGS)
