BENCH := $(BUILD)/tests/bench
BENCH_PROGRAMS := $(addprefix $(BENCH)/,load files crowd fanout delay)

.PHONY: bench bench-programs

$(BENCH)/load: $(call objects,tests/bench/load_*.c)
$(BENCH)/load: LDLIBS += -lzookeeper_mt -lnghttp2

$(BENCH_PROGRAMS): $(BENCH)/%: $(call objects,tests/bench/measure.c) $(BUILD)/obj/tests/bench/%.o $(LIBCOORD)
	@mkdir -p $(@D)
	$(LINK) -o $@ $(filter %.o,$^) $(LIBCOORD) $(LDLIBS)

bench-programs: all $(BENCH_PROGRAMS) $(BENCH)/slow_sync.so

bench: ## Measure against ZooKeeper and etcd. BENCH_FLAGS=--help lists the groups and options.
	@contrib/install-deps build run peers
	@$(MAKE) --silent --no-print-directory bench-programs
	@unshare --net --mount --pid --fork --kill-child --mount-proc \
	    python3 -B tests/bench/bench.py --build $(BUILD) $(BENCH_FLAGS)

lint: build/lint/tests/bench.mypy

build/lint/tests/bench.mypy: $(wildcard tests/bench/*.py)
	@mypy --strict --no-error-summary --cache-dir $@.cache $^
	@touch $@
