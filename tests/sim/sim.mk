# The simulator. Its oracle sees each entry that a server applies by wrapping tree_apply().

SIM := $(BUILD)/tests/sim/sim
SIM_OBJECTS := $(call objects,tests/sim/*.c fs/mount/cache/*.c)
SIM_SERVER := $(call objects,$(foreach part,core native replica service tree watch zab,server/$(part)/*.c server/$(part)/*/*.c))
SIM_INPUTS := $(BUILD)/obj/tests/sim/main.o $(SIM_OBJECTS) $(SIM_SERVER) $(LIBCOORD)
SIM_LDFLAGS := -Wl,--wrap=tree_apply
SIM_SCRIPTS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/unit/zab_*_test.c))
SEEDS ?= 2000

# The same cluster and faults, with whole mounts in place of the bare clients.
MOUNT_SIM := $(BUILD)/tests/sim/mount-sim
MOUNT_LOGIC := $(call objects,$(foreach part,base calls inodes keep open replay,fs/mount/$(part)/*.c))
BARE_CLIENTS := $(call objects,$(addprefix tests/sim/,client.c ranges.c user.c))
MOUNT_SIM_INPUTS := $(call objects,tests/sim/mount/*.c) $(MOUNT_LOGIC) $(filter-out $(BARE_CLIENTS),$(SIM_INPUTS))
MOUNT_SEEDS ?= 500

TEST_STEPS += sim mount-sim

.PHONY: sim mount-sim

$(SIM): $(SIM_INPUTS)
$(MOUNT_SIM): $(MOUNT_SIM_INPUTS)
$(SIM) $(MOUNT_SIM):
	@mkdir -p $(@D)
	$(LINK) $(SIM_LDFLAGS) -o $@ $^ $(LDLIBS)

$(SIM_SCRIPTS): $(SIM_OBJECTS) $(BUILD)/obj/tests/unit/sim_script.o
$(SIM_SCRIPTS): LDFLAGS += $(SIM_LDFLAGS)

sim: $(SIM) ## Simulate SEEDS clusters under random faults, or replay one SEED aloud.
	$(SIM) $(if $(SEED),--seed $(SEED),$(SEEDS))

mount-sim: $(MOUNT_SIM) ## The same for MOUNT_SEEDS clusters with whole mounts on them, or one SEED.
	$(MOUNT_SIM) $(if $(SEED),--seed $(SEED),$(MOUNT_SEEDS))
