# Shows that the simulator can fail: each patch here is a bug that it must find.

MUTANTS ?= $(basename $(notdir $(wildcard tests/mutants/*.patch)))
MUTANT_SEEDS ?= 30000
MUTANT_PATCHES = $(MUTANTS:%=tests/mutants/%.patch)
HUNTER = $(SIM_INPUTS)
HUNT = COMPILE='$(COMPILE)' LINK='$(LINK) $(SIM_LDFLAGS)' OBJECTS='$(HUNTER)' \
       LIBRARIES='$(LDLIBS)' BUILD=$(BUILD) SEEDS=$(MUTANT_SEEDS) tests/mutants/hunt

MOUNT_MUTANTS ?= $(basename $(notdir $(wildcard tests/mutants/mount/*.patch)))
MOUNT_MUTANT_PATCHES = $(MOUNT_MUTANTS:%=tests/mutants/mount/%.patch)
KEY_MUTANTS ?= $(wildcard tests/mutants/keys/*.patch)
KEY_TEST_INPUTS = $(addprefix $(BUILD)/obj/tests/unit/,keyed.o rig.o rig_user.o) $(LIBSERVER) $(LIBCOORD)

TEST_STEPS += mutants-fit

.PHONY: mutants mount-mutants key-mutants mutants-fit

mutants: ## Plant each of MUTANTS in turn, and check that the simulator catches it.
	@$(MAKE) --silent $(SIM)
	@SIMULATOR=$(SIM) $(HUNT) $(MUTANT_PATCHES)

mount-mutants: HUNTER = $(MOUNT_SIM_INPUTS)
mount-mutants: ## Plant each of MOUNT_MUTANTS in the mount, and check that the simulator catches it.
	@$(MAKE) --silent $(MOUNT_SIM)
	@SIMULATOR=$(MOUNT_SIM) $(HUNT) $(MOUNT_MUTANT_PATCHES)

key-mutants: ## Plant each of KEY_MUTANTS in the checks of keys, and check that their tests catch it.
	@$(MAKE) --silent $(KEY_TESTS)
	@COMPILE='$(COMPILE)' LINK='$(LINK)' OBJECTS='$(KEY_TEST_INPUTS)' LIBRARIES='-lcmocka $(LDLIBS)' \
	    BUILD=$(BUILD) TESTS='$(notdir $(KEY_TESTS))' tests/mutants/hunt --tests $(KEY_MUTANTS)

mutants-fit: ## Check only that each of MUTANTS still applies and compiles.
	@$(HUNT) --check $(MUTANT_PATCHES) $(MOUNT_MUTANT_PATCHES) $(KEY_MUTANTS)
