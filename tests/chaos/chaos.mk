# Real servers and mounts under faults, and under a long load. See docs/testing.md.

CHAOS_PROGRAMS := $(BUILD)/tests/chaos/client $(BUILD)/tests/chaos/judge
CHAOS_CHECKER := $(call objects,tests/chaos/history.c tests/chaos/path_model.c)
STEPPED_CLOCK := $(BUILD)/tests/chaos/stepped_clock.so
TEST_PROGRAMS += $(CHAOS_PROGRAMS) $(STEPPED_CLOCK)
TEST_SCRIPTS += tests/chaos/run

.PHONY: chaos soak test-mount-upgrades

$(BUILD)/tests/chaos/client: $(call objects,$(addprefix tests/chaos/,objects.c paths.c sqlite.c))
$(CHAOS_PROGRAMS): $(BUILD)/%: $(BUILD)/obj/%.o $(CHAOS_CHECKER)
	@mkdir -p $(@D)
	$(LINK) -o $@ $^ $(LDLIBS)

$(BUILD)/tests/unit/history_test: $(CHAOS_CHECKER)

chaos: MINUTES ?= 30
chaos: all $(CHAOS_PROGRAMS) $(STEPPED_CLOCK) $(BUILD)/tests/tools/tree-state ## Judge all WORKLOADS under real faults, for MINUTES (30).
	@$(LONG_RUN) MINUTES=$(MINUTES) tests/run tests/chaos/run

test-mount-upgrades: UPGRADES ?= 50
test-mount-upgrades: all $(CHAOS_PROGRAMS) $(BUILD)/tests/tools/tree-state ## Upgrade each mount UPGRADES (50) times under those workloads.
	@$(LONG_RUN) UPGRADES=$(UPGRADES) tests/run tests/chaos/upgrades

soak: MINUTES ?= 15
soak: test-programs ## Check memory, disk and sessions under full load, for MINUTES (15).
	@$(LONG_RUN) MINUTES=$(MINUTES) tests/run tests/chaos/soak
