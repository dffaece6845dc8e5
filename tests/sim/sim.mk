# The simulator. Its oracle sees each entry that a server applies by wrapping tree_apply().

SIM := $(BUILD)/tests/sim/sim
SIM_OBJECTS := $(call objects,tests/sim/*.c fs/mount/cache/*.c)
SIM_SERVER := $(call objects,$(foreach part,core native service tree watch zab,server/$(part)/*.c server/$(part)/*/*.c))
SIM_INPUTS := $(BUILD)/obj/tests/sim/main.o $(SIM_OBJECTS) $(SIM_SERVER) $(LIBCOORD)
SIM_LDFLAGS := -Wl,--wrap=tree_apply
SIM_SCRIPTS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/unit/zab_*_test.c))
SEEDS ?= 2000

TEST_STEPS += sim

.PHONY: sim

$(SIM): $(SIM_INPUTS)
	@mkdir -p $(@D)
	$(LINK) $(SIM_LDFLAGS) -o $@ $^ $(LDLIBS)

$(SIM_SCRIPTS): $(SIM_OBJECTS) $(BUILD)/obj/tests/unit/sim_script.o
$(SIM_SCRIPTS): LDFLAGS += $(SIM_LDFLAGS)

sim: $(SIM) ## Simulate SEEDS clusters under random faults, or replay one SEED aloud.
	$(SIM) $(if $(SEED),--seed $(SEED),$(SEEDS))
