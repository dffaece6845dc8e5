# The linters and `make test`. Other makefiles add to it:
#   TEST_PROGRAMS += FILE    is built, plain and sanitized, before the suites run
#   TEST_SCRIPTS += FILE     prints "ok" and "not ok" lines, and runs like a suite
#   TEST_STEPS += TARGET     is made once, at low priority, and counts as one test

UNIT_TESTS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/unit/*_test.c))
TEST_TOOLS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/tools/*.c))
TEST_PROGRAMS += $(TEST_TOOLS) $(BUILD)/tests/mount/late_replies.so

# The slowest suites start first, and then the largest, so that none is left to run alone at the end.
SLOW_SUITES := $(addprefix tests/,mount/paths.bats mount/differential.bats coord/load.bats mount/whole-versions.bats)
SUITES ?= $(TEST_SCRIPTS) $(SLOW_SUITES) user:tests/mount/events.bats \
          $(filter-out $(SLOW_SUITES),$(shell ls -S $(wildcard tests/*.bats tests/*/*.bats)))

# `make test` runs each suite once, on the sanitized build. These judge the plain build instead: what
# is installed, how much memory it takes, and loads that a sanitizer makes too slow.
PLAIN_SUITES := $(addprefix tests/,mount/capacity.bats coord/load.bats server/keys.bats server/durability.bats \
                server/fleet.bats mount/path-races.bats mount/paths.bats mount/whole-versions.bats \
                mount/keep.bats history/releases.bats) $(wildcard tests/install/*.bats)

RESULTS := build/results
SUBMAKE = $(MAKE) --silent --no-print-directory
CORES = $(shell nproc)
LONG_RUN = BUILD=$(BUILD) SUITE_SECONDS=86400 LIVE=1
ASAN := SANITIZE=address,undefined
ASAN_BUILD := build/address-undefined

.PHONY: test test-programs test-suites test-large test-unprivileged test-threads test-plain test-sanitized test-steps \
        plain-tools suite-programs sanitized-programs lint lint-includes format

$(UNIT_TESTS): $(BUILD)/%: $(BUILD)/obj/%.o $(LIBMOUNT) $(LIBSERVER) $(LIBCOORD)
	@mkdir -p $(@D)
	$(LINK) -o $@ $(filter %.o,$^) $(filter %.a,$^) -lcmocka $(LDLIBS)

# The tools are not under test, and are started thousands of times, so no build sanitizes them.
ifeq ($(SANITIZE),)
$(TEST_TOOLS): $(BUILD)/%: $(BUILD)/obj/%.o $(LIBCOORD)
	@mkdir -p $(@D)
	$(LINK) -o $@ $(filter %.o,$^) $(filter %.a,$^) $(LDLIBS)
else
$(TEST_TOOLS): $(BUILD)/%: plain-tools
	@install -CD build/$* $@

plain-tools:
	+@$(SUBMAKE) SANITIZE= BUILD=build $(TEST_TOOLS:$(BUILD)/%=build/%)
endif

# For LD_PRELOAD.
$(BUILD)/%.so: %.c
	@mkdir -p $(@D)
	$(COMPILE) -shared -fPIC -Wl,--as-needed -o $@ $< $(LDLIBS)

# The suites mostly wait, so the second build and the steps use the processors meanwhile.
test: ## Install what is missing, lint, and run all tests, most of them under sanitizers.
	@contrib/install-deps build run test package
	@rm -rf $(RESULTS)
	@$(SUBMAKE) --jobs=$(CORES) suite-programs
	@$(SUBMAKE) --jobs=$$(($(CORES) + 1)) test-plain test-sanitized test-steps
	@tests/run --tally $(RESULTS)

suite-programs: all
	+@$(SUBMAKE) $(TEST_PROGRAMS)

test-programs: suite-programs
	+@$(SUBMAKE) $(UNIT_TESTS)

sanitized-programs:
	+@$(SUBMAKE) $(ASAN) test-programs

test-plain:
	@BUILD=$(BUILD) tests/run --record $(RESULTS) $(PLAIN_SUITES)

# The unit tests come first, since a few of them take long and none can use a second processor.
test-sanitized: sanitized-programs
	@BUILD=$(ASAN_BUILD) tests/run --record $(RESULTS) $(UNIT_TESTS:$(BUILD)/%=$(ASAN_BUILD)/%) \
	    $(filter-out $(PLAIN_SUITES),$(SUITES))

# lint comes last, because it can use every processor once the suites have ended.
test-steps: sanitized-programs
	+@JOBS=1 nice -n 19 tests/run --record $(RESULTS) $(addprefix make:,$(TEST_STEPS) lint)

test-suites: test-programs ## Run the bats suites, or those in SUITES, on one build.
	@BUILD=$(BUILD) tests/run $(SUITES)

test-large: test-programs ## Run the capacity, differential, whole-versions and history suites at full size.
	@$(LONG_RUN) JOBS=1 FILES=200000 SEEDS="$$(seq 100)" tests/run tests/mount/capacity.bats tests/mount/differential.bats
	@$(LONG_RUN) ROUNDS=7 tests/run tests/mount/whole-versions.bats
	@$(LONG_RUN) RELEASE_FILES=10000 RELEASE_BYTES=67108864 SWITCHES=500 tests/run tests/history/releases.bats
	@for seed in $$(seq 20); do $(LONG_RUN) SEED=$$seed FILTER=random tests/run tests/history/keeping.bats || exit; done

test-unprivileged: test-programs ## Run the mount's suites as an ordinary user, on that user's mounts.
	@BUILD=$(BUILD) tests/run $(addprefix user:,$(wildcard tests/mount/*.bats))

test-threads: ## Run the bats suites under ThreadSanitizer.
	@SUITE_SECONDS=1200 $(SUBMAKE) --jobs=$(CORES) SANITIZE=thread test-suites

ifeq ($(SANITIZE),thread)
$(BUILD)/bin/coordfs: $(BUILD)/obj/tests/threads.o
$(BUILD)/bin/coordfs: LDFLAGS += -Wl,--wrap=g_thread_pool_new,--wrap=g_thread_pool_push
# ThreadSanitizer ignores fences. This file's one orders reads of what another process writes.
$(BUILD)/obj/fs/guard/holdings.o: WARNINGS += -Wno-tsan
endif

# Each check of each file leaves a stamp, so only what changed is checked again.
SOURCE_DIRS := $(wildcard .ci contrib fs include lib server tests)
C_FILES := $(shell find $(SOURCE_DIRS) -name '*.[ch]')
SCRIPTS := $(sort $(shell find $(SOURCE_DIRS) -name '*.sh' -o -name '*.bash' -o -name '*.bats') \
                  $(shell grep -rlIE '^.!/(usr/)?bin/(env |busybox )?(ba)?sh' $(SOURCE_DIRS) --exclude='*.*'))
STAMPS := build/lint

lint: $(STAMPS)/format $(SCRIPTS:%=$(STAMPS)/%.shellcheck) ## Run the linters.
lint: $(patsubst %,$(STAMPS)/%.tidy,$(filter %.c,$(C_FILES))) lint-includes

lint-includes:
	@tests/one-way-includes server lib fs

format: ## Reformat all C files.
	clang-format -i $(C_FILES)

$(STAMPS)/format: $(C_FILES) .clang-format
	@clang-format --dry-run --Werror $(C_FILES)
	@mkdir -p $(@D) && touch $@

$(STAMPS)/%.shellcheck: % .shellcheckrc
	@shellcheck $<
	@mkdir -p $(@D) && touch $@

$(STAMPS)/%.tidy: % .clang-tidy
	@mkdir -p $(@D)
	@$(CC) $(SOURCE_FLAGS) $(CPPFLAGS) -MM -MP -MT $@ -MF $@.d $<
	@clang-tidy --quiet $< -- $(SOURCE_FLAGS) $(CPPFLAGS) -fno-caret-diagnostics
	@touch $@

-include $(wildcard $(C_FILES:%=$(STAMPS)/%.tidy.d))
