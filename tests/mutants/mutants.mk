# Shows that the simulator can fail: each patch here is a bug that it must find.

MUTANTS ?= $(basename $(notdir $(wildcard tests/mutants/*.patch)))
MUTANT_SEEDS ?= 30000
MUTANT_PATCHES = $(MUTANTS:%=tests/mutants/%.patch)
HUNT = COMPILE='$(COMPILE)' LINK='$(LINK) $(SIM_LDFLAGS)' OBJECTS='$(SIM_INPUTS)' \
       LIBRARIES='$(LDLIBS)' BUILD=$(BUILD) SEEDS=$(MUTANT_SEEDS) tests/mutants/hunt

TEST_STEPS += mutants-fit

.PHONY: mutants mutants-fit

mutants: ## Plant each of MUTANTS in turn, and check that the simulator catches it.
	@$(MAKE) --silent $(SIM)
	@$(HUNT) $(MUTANT_PATCHES)

mutants-fit: ## Check only that each of MUTANTS still applies and compiles.
	@$(HUNT) --check $(MUTANT_PATCHES)
