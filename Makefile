VERSION ?= 0.1.0
HOST_ARCH := $(shell go env GOARCH)
ARCHES ?= amd64 arm64
PREFIX ?= /usr

NFPM := build/tools/nfpm-v2.48.0
LINT := build/tools/golangci-lint-v2.15.0
LDFLAGS := -s -w -X holdfast/internal/version.Number=$(VERSION)
export CGO_ENABLED := 0

.PHONY: build packages host-package test unit-test e2e-test test-systemd-versions demo bench lint test-deps clean

build: binaries-$(HOST_ARCH)

binaries-%:
	GOARCH=$* go build -trimpath -ldflags '$(LDFLAGS)' -o build/$*/ ./cmd/holdfast ./cmd/holdfast-keeper
	GOARCH=$* go build -trimpath -ldflags '-s -w -E main.pause' -o build/$*/ ./cmd/holdfast-pause

deb-%: binaries-% $(NFPM)
	mkdir -p dist
	ARCH=$* VERSION=$(VERSION) $(NFPM) package --config packaging/nfpm.yaml --packager deb --target dist/

packages: $(addprefix deb-,$(ARCHES))

host-package: deb-$(HOST_ARCH)

$(NFPM):
	GOBIN=$(CURDIR)/build/tools go install github.com/goreleaser/nfpm/v2/cmd/nfpm@$(lastword $(subst -, ,$@))
	mv build/tools/nfpm $@

$(LINT):
	GOBIN=$(CURDIR)/build/tools go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(lastword $(subst -, ,$@))
	mv build/tools/golangci-lint $@
