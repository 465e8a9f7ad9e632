BENCHFLAGS ?=

.PHONY: bench-fill fuzz-fill test-sizes

bench-fill: ## Time the worker against curl, aria2c, tar, s5cmd and qemu-img (BENCHFLAGS='-rows tar -scale 0.1')
	go run ./test/benchfill $(BENCHFLAGS)

test-sizes: ## Fill real ext4 and XFS volumes of the suggested size, from one large file to 100,000 small ones (needs root)
	@release-tools/test.sh ./test/sizes -v -args -all

# With a duration in place of a count, go test sometimes reports its own deadline as a failure.
FUZZRUNS ?= 50000

fuzz-fill: ## Fuzz each of the worker's parsers with FUZZRUNS inputs
	for package in $$(go list ./internal/fill/...); do \
	  names=$$(go test -list '^Fuzz' "$$package" | sed -n '/^Fuzz/p'); \
	  for name in $$names; do \
	    go test -run '^$$' -fuzz "^$$name\$$" -fuzztime '$(FUZZRUNS)x' -fuzzminimizetime 200x "$$package"; \
	  done; \
	done
