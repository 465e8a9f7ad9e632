CLAIMS ?= 500
SEED ?= 1

.PHONY: storm

storm: ## Kill the controller again and again among CLAIMS=500 claims, half of them deleted (SEED=1)
	go test -count=1 -timeout=1h -v -run '^TestStorm$$' ./test/faults -storm.claims=$(CLAIMS) -storm.seed=$(SEED)
	go test -count=1 -timeout=1h -v -run '^TestStorm$$' ./test/cache -storm.claims=$$(($(CLAIMS) / 4)) -storm.seed=$(SEED)
