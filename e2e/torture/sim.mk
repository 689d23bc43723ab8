# The simulation, which docs/promises.md describes. To read one history that fails:
#   go test ./internal/simulation -run Histories -first SEED -histories 1
HISTORIES ?= 1000000
FIRST_SEED ?= 0

.PHONY: torture-sim

torture-sim:
	go test ./internal/simulation -count=1 -timeout 0 -v -run Histories -first $(FIRST_SEED) -histories $(HISTORIES)
