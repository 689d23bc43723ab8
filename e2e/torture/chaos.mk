# Campaigns on real systemd, which docs/promises.md describes.
KILLS ?= 10000
TORTURE := $(BUILD)/torture
CHAOS = $(AS_ROOT) $(TORTURE)/chaos -deb "$(HOST_DEB)" -witness $(TORTURE)/witness $(if $(SEED),-seed $(SEED)) $(CHAOS_FLAGS)
BUILD_BOTH = $(GO_BUILD) -ldflags '$(LDFLAGS)' $(1) -o $(2)/ ./cmd/holdfast ./cmd/holdfast-keeper
PLANTED ?= 1 2 3 4 5 6 7

.PHONY: chaos-programs torture-chaos torture-steps torture-planted

chaos-programs: test-deps host-package
	$(GO_BUILD) -o $(TORTURE)/ ./e2e/torture/chaos ./e2e/torture/witness

torture-chaos: chaos-programs
	$(CHAOS) -kills $(KILLS)

torture-steps: chaos-programs
	$(call BUILD_BOTH,-tags crashpoints,$(TORTURE)/steps)
	$(CHAOS) -steps -programs $(TORTURE)/steps

torture-planted: chaos-programs
	$(TORTURE)/chaos -plant $(TORTURE)/planted
	$(call BUILD_BOTH,-overlay $(TORTURE)/planted/overlay.json,$(TORTURE)/planted)
	for promise in $(PLANTED); do $(CHAOS) -planted $$promise -programs $(TORTURE)/planted || exit 1; done
