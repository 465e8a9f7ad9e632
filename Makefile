# `make help` lists the targets. Those that belong to one part of the project are in make/*.mk.

SHELL := bash
.SHELLFLAGS := -euo pipefail -c
.DEFAULT_GOAL := build

# One set of build settings everywhere, so that the build cache is shared and binaries are static and reproducible.
export CGO_ENABLED := 0
export GOFLAGS := $(sort $(shell go env GOFLAGS) -trimpath -buildvcs=false)

# The linter's cache holds absolute paths. Shared between checkouts, it defeats the rules that go by path.
export GOLANGCI_LINT_CACHE := $(CURDIR)/bin/.lint-cache

export VERSION ?= $(file <release-tools/VERSION)
export ARCHS ?= amd64 arm64
# The systems besides Linux that a release has the plugin for.
export PLUGIN_SYSTEMS ?= darwin windows
export REGISTRY ?=
PKG ?= ./...
TESTFLAGS ?=

# $(call tool,NAME), in a recipe, is the path of a pinned tool from test/tools/list.go.
tool = "$$(go run ./test/tools/cmd/tool $(1))"

CHECKS := $(addprefix verify-,format modules shell workflows generated vet tools api outside systems)

.PHONY: help build test test-long test-oldest race demo tools generate lint verify $(CHECKS) record-api image release push

help: ## List the targets
	@grep -hE '^[a-z-]+:.* ## ' $(MAKEFILE_LIST) | sort | awk -F ':.* ## ' '{printf "%-12s %s\n", $$1, $$2}'

build: ## Build the commands into bin/
	ldflags=$$(release-tools/ldflags.sh "$$VERSION"); go build -ldflags "$$ldflags" -o bin/ ./cmd/...

# Tests that are asked for by package or by name are never left out.
LONG_TESTS = $(if $(TESTFLAGS)$(filter-out ./...,$(PKG)),,-skip "$$(grep -E '^[^\#]' release-tools/long-tests.txt | paste -sd '|')")

test: ## Run the tests, but for the long ones (PKG=./x/... and TESTFLAGS='-run X' choose any)
	@release-tools/test.sh $(LONG_TESTS) $(TESTFLAGS) $(PKG)

test-long: ## Run every test
	@release-tools/test.sh $(TESTFLAGS) $(PKG)

# The oldest Kubernetes that the README and the chart claim.
OLDEST_KUBERNETES := 1.30.3
OLDEST_PKG ?= ./test/deploy/... ./test/crd/... ./test/faults/...
# These need MutatingAdmissionPolicy or VolumeAttributesClass, which it lacks.
NOT_ON_OLDEST := ^TestClaimPolicies$$|TestUnusual/.*/with_a_VolumeAttributesClass

test-oldest: ## Test the install, the admission policies and the fault cases on the oldest Kubernetes (OLDEST_PKG narrows it)
	@VOLPRIME_KUBERNETES=$(OLDEST_KUBERNETES) release-tools/test.sh -skip '$(NOT_ON_OLDEST)' $(TESTFLAGS) $(OLDEST_PKG)

race: ## Test the packages that have goroutines under the race detector (needs a C compiler; RACE=quick leaves out the slow ones)
	@release-tools/race.sh $(TESTFLAGS)

demo: ## Start a cluster, fill a claim, abort another, and fill three from one download (needs root)
	@[[ $$EUID == 0 ]] || { echo 'The demo runs a real kubelet, which needs root. Run: sudo env "PATH=$$PATH" make demo' >&2; exit 1; }
	@echo 'Building the demo. The first time, this takes a few minutes.'
	@go run ./test/demo

tools: ## Install every pinned tool now, not at first use
	@go run ./test/tools/cmd/tool -all >/dev/null

generate: ## Regenerate the CRD and the deep-copy functions
	$(call tool,controller-gen) object crd paths=./api/... output:crd:dir=deploy/crds

lint: ## Run golangci-lint (PKG=./x/... narrows it)
	$(call tool,golangci-lint) run $(PKG)

verify: $(CHECKS) lint ## Run every check that is not a test

$(CHECKS):
	release-tools/verify.sh $(@:verify-%=%)

record-api: ## Record the public Go API as the one that later changes must keep
	$(call tool,apicheck) record release-tools/api.txt $$(release-tools/public-packages.sh)

image: ## Build the image for this machine's architecture, as a tarball in dist/
	@ARCHS=$$(go env GOHOSTARCH) release-tools/release.sh images

release: ## Build all that a release has into dist/ (VERSION=v1.2.3)
	@release-tools/release.sh release

push: ## Push the images and write an install.yaml for them (REGISTRY=host/path; ARCHS=amd64 narrows it)
	@release-tools/release.sh push

-include make/*.mk
