# coord looks for its recipes in ../share/coordfs/recipes, in a checkout as when installed.
RECIPES_LINK := $(BUILD)/share/coordfs/recipes

$(BUILD)/bin/coord: | $(RECIPES_LINK)

$(RECIPES_LINK):
	@mkdir -p $(@D)
	@ln --symbolic --force --no-dereference --relative contrib/recipes $@

.PHONY: test-recipes
test-recipes: test-programs ## Run coord's load tests at full size.
	@FULL_SIZE=1 BUILD=$(BUILD) tests/run tests/coord/load.bats

.PHONY: test-once
test-once: test-programs ## Run `coord once` through five minutes of faults.
	@$(LONG_RUN) ONCE_SECONDS=300 tests/run tests/coord/once-chaos.bats

lint: build/lint/tests/coord.mypy

build/lint/tests/coord.mypy: $(wildcard tests/coord/*.py)
	@mypy --strict --no-error-summary --cache-dir $@.cache $^
	@touch $@
