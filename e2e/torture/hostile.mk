.PHONY: torture-hostile torture-power torture-power-unsynced torture-soak

HOSTILE_TESTS ?= .
POWER_CUTS ?= 30
SOAK_RUNS ?= 100000

torture-hostile:
	$(MAKE) e2e-test NODE_TESTS=./e2e/torture/hostile TEST_FLAGS='-tags torture -run $(HOSTILE_TESTS) -v'

torture-power: test-deps host-package torture-power-unsynced
	$(AS_ROOT) build/tools/power -cuts $(POWER_CUTS)

# Shows that torture-power can fail, with an agent whose store never syncs.
torture-power-unsynced: test-deps host-package
	$(GO_BUILD) -o build/tools/power ./e2e/torture/power
	mkdir -p build/unsynced
	sed 's/db.NoFreelistSync = false/&; db.NoSync = true/' internal/store/boltstore/open.go >build/unsynced/open.go.in
	echo '{"Replace": {"internal/store/boltstore/open.go": "build/unsynced/open.go.in"}}' >build/unsynced/overlay.json
	$(GO_BUILD) -overlay build/unsynced/overlay.json -ldflags '$(LDFLAGS)' -o build/unsynced/ ./cmd/holdfast
	$(AS_ROOT) build/tools/power -cuts 10 -unsynced-agent build/unsynced/holdfast

torture-soak: test-deps host-package
	$(GO_BUILD) -o build/tools/soak ./e2e/torture/soak
	$(AS_ROOT) build/tools/soak -runs $(SOAK_RUNS)
