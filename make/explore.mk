EXPLOREFLAGS ?=

.PHONY: explore freeze-state

explore: ## Explore the lifecycle more deeply than `make test` does (EXPLOREFLAGS='-run Pair.*/retain' narrows it)
	go test ./test/explore -count=1 -timeout=0 -parallel=1 -v -run 'OneFault|Pair' $(EXPLOREFLAGS) -deep
	go test ./internal/sourcecache -count=1 -run EveryFault -walks=50000

freeze-state: ## Write the fixtures of a new version of the stored state
	go test ./test/explore -count=1 -run '^TestFreeze$$' -freeze
