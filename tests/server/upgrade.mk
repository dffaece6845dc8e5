# A rolling upgrade from the last release, which is built from this repository's history.

RELEASE_COMMIT := d26d44c
RELEASE := build/release-$(RELEASE_COMMIT)

.PHONY: last-release test-upgrade

$(RELEASE)/Makefile:
	@mkdir -p $(@D)
	git archive $(RELEASE_COMMIT) | tar --extract --directory $(@D)

# Builds it, and prints where it is.
last-release: $(RELEASE)/Makefile
	+@$(SUBMAKE) --directory $(RELEASE) BUILD=build SANITIZE= all >&2
	@echo $(RELEASE)

test-upgrade: all last-release ## Upgrade three servers from 0.1.0 under load, through 0.1.0's mounts.
	@BUILD=$(BUILD) OLD_BIN=$(RELEASE)/build/bin tests/run tests/server/upgrade/rolling.bats
