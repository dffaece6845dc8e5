FUZZERS ?= $(patsubst tests/fuzz/fuzz_%.c,%,$(wildcard tests/fuzz/fuzz_*.c))
FUZZ_SECONDS ?= 10
FUZZ := $(BUILD)/tests/fuzz

.PHONY: fuzz

$(FUZZ)/fuzz_%: $(BUILD)/obj/tests/fuzz/fuzz_%.o $(call objects,tests/fuzz/fuzz.c tests/unit/rig.c) \
                $(LIBSERVER) $(LIBCOORD)
	@mkdir -p $(@D)
	$(LINK) -fsanitize=fuzzer -o $@ $(filter %.o,$^) $(filter %.a,$^) $(LDLIBS)

$(FUZZ)/fuzz_coord_txn: $(filter-out %/txn.o,$(call objects,fs/cli/*.c fs/cli/*/*.c))
$(FUZZ)/fuzz_coord_txn: LDFLAGS += -Wl,--wrap=exit

# The corpus stays in the build directory, so each run goes on from the last.
fuzz-%: $(FUZZ)/fuzz_%
	@mkdir -p $(FUZZ)/corpus/$*
	@$< $(FUZZ)/corpus/$* -max_total_time=$(FUZZ_SECONDS) -timeout=10 -close_fd_mask=3 \
	    -artifact_prefix=$(FUZZ)/$*- $(addprefix -dict=,$(wildcard tests/fuzz/$*.dict)) \
	    2>$(FUZZ)/$*.log || { tail -n 40 $(FUZZ)/$*.log; exit 1; }
	@sed -n 's/^#\([0-9]*\).DONE *\(cov: [0-9]*\).*/ok   $*: \1 inputs, \2/p' $(FUZZ)/$*.log

fuzz: ## Run each of FUZZERS for FUZZ_SECONDS under ASan and UBSan.
	@contrib/install-deps build fuzz
	@$(MAKE) --silent --no-print-directory --keep-going CC=clang WARNINGS= BUILD=build/fuzz \
	    SANITIZE=address,undefined,fuzzer-no-link $(addprefix fuzz-,$(FUZZERS))
