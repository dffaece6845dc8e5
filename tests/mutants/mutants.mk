# Shows that the simulator can fail: each patch here is a bug that it must find.

MUTANTS ?= $(basename $(notdir $(wildcard tests/mutants/*.patch)))
MUTANT_SEEDS ?= 30000

.PHONY: mutants

mutants: ## Plant each of MUTANTS in turn, and check that the simulator catches it.
	@$(MAKE) --silent $(SIM)
	@COMPILE='$(COMPILE)' LINK='$(LINK) $(SIM_LDFLAGS)' OBJECTS='$(SIM_INPUTS)' \
	    LIBRARIES='$(LDLIBS)' BUILD=$(BUILD) SEEDS=$(MUTANT_SEEDS) \
	    tests/mutants/hunt $(MUTANTS:%=tests/mutants/%.patch)
