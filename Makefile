VERSION ?= 0.1.0
HOST_ARCH := $(shell go env GOARCH)
ARCHES ?= amd64 arm64

NFPM := build/tools/nfpm-v2.48.0
LINT := build/tools/golangci-lint-v2.15.0
LDFLAGS := -s -w -X holdfast/internal/version.Number=$(VERSION)
export CGO_ENABLED := 0

# Debian releases for test nodes: systemd 247, 252 and 257.
SUITES := bullseye bookworm trixie
HOLDFAST_SUITE ?= bookworm
HOST_DEB := $(CURDIR)/dist/holdfast_$(VERSION)_$(HOST_ARCH).deb
HOST_PROGRAMS := $(CURDIR)/build/$(HOST_ARCH)

# Tests of Nomad's own client need its binary, and skip without it.
FIND_NOMAD := scripts/find-nomad 1.11.3 build/tools

# Test nodes need root. Everything is still compiled as the caller.
AS_ROOT := $(if $(filter 0,$(shell id -u)),,sudo) env "PATH=$(PATH):/usr/sbin:/sbin" \
	HOLDFAST_SUITE=$(HOLDFAST_SUITE) "HOLDFAST_DEB=$(HOST_DEB)" "HOLDFAST_PROGRAMS=$(HOST_PROGRAMS)"
LIST_TESTS := go list -e -f '{{if or .TestGoFiles .XTestGoFiles}}{{.ImportPath}} {{.TestImports}} {{.XTestImports}}{{end}}' ./...
PLAIN_TESTS = $(shell $(LIST_TESTS) | awk '!/holdfast\/e2e/ {print $$1}')
NODE_TESTS = $(shell $(LIST_TESTS) | awk '/holdfast\/e2e/ {print $$1}')

.PHONY: build packages host-package test unit-test e2e-test test-systemd-versions test-deps test-images nomad demo bench lint linter clean

build: binaries-$(HOST_ARCH)

binaries-%:
	GOARCH=$* go build -trimpath -ldflags '$(LDFLAGS)' -o build/$*/ ./cmd/holdfast ./cmd/holdfast-keeper
	GOARCH=$* go build -trimpath -ldflags '-s -w -E main.pause' -o build/$*/ ./cmd/holdfast-pause

deb-%: binaries-% $(NFPM)
	mkdir -p dist
	ARCH=$* VERSION=$(VERSION) $(NFPM) package --config packaging/nfpm.yaml --packager deb --target dist/

packages: $(addprefix deb-,$(ARCHES))

host-package: deb-$(HOST_ARCH)

test: unit-test e2e-test

unit-test:
	go test $(TEST_FLAGS) $(PLAIN_TESTS)

# Every test that needs a node: e2e, and the unit tests that need systemd or cgroups.
e2e-test: test-deps host-package
	nomad=$$($(FIND_NOMAD)) && go test -exec '$(AS_ROOT) '"'HOLDFAST_NOMAD=$$nomad'" -count=1 -parallel 6 -timeout 20m $(TEST_FLAGS) $(NODE_TESTS)

test-systemd-versions:
	@failed=; for suite in $(SUITES); do \
		$(MAKE) e2e-test HOLDFAST_SUITE=$$suite || failed="$$failed $$suite"; \
	done; \
	[ -z "$$failed" ] || { echo "tests failed on:$$failed" >&2; exit 1; }

test-deps:
	scripts/install-test-deps

# Fails if the tests that need Nomad would skip.
nomad:
	@nomad=$$($(FIND_NOMAD)) && [ -n "$$nomad" ] && echo "$$nomad"

# Tests build a missing image themselves. This lets it overlap with compiling.
test-images: test-deps
	go run -exec '$(AS_ROOT)' ./scripts/testimages

demo: build
	go build -o build/tools/demo ./e2e/demo
	@if build/tools/demo -probe; then \
		exec build/tools/demo -programs "$(HOST_PROGRAMS)"; \
	else \
		scripts/install-test-deps && exec $(AS_ROOT) build/tools/demo -programs "$(HOST_PROGRAMS)" -node; \
	fi

bench: test-deps host-package
	go build -o build/tools/bench ./e2e/bench
	@nomad=$$($(FIND_NOMAD)) && $(AS_ROOT) "HOLDFAST_NOMAD=$$nomad" build/tools/bench -deb "$(HOST_DEB)" $(BENCH_FLAGS)

lint: $(LINT)
	$(LINT) run
	go vet ./...

linter: $(LINT)

clean:
	rm -rf build dist

$(NFPM):
	GOBIN=$(CURDIR)/build/tools go install github.com/goreleaser/nfpm/v2/cmd/nfpm@$(lastword $(subst -, ,$@))
	mv build/tools/nfpm $@

$(LINT):
	GOBIN=$(CURDIR)/build/tools go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(lastword $(subst -, ,$@))
	mv build/tools/golangci-lint $@
