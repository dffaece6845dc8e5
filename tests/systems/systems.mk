# The project on systems other than the one that runs make.

KERNEL := build/kernel
KERNEL_SUITES ?= $(shell ls -S tests/mount/*.bats)
DEBIAN_13 := build/debian-13

.PHONY: test-kernel test-debian-13

# One suite at a time: sharing the emulated processor, a TLS handshake outlasts a 1 s session.
test-kernel: ## Run the mount's suites, or KERNEL_SUITES, on Debian's own kernel under QEMU.
	@contrib/install-deps build run test emulation
	@$(SUBMAKE) --jobs=$(CORES) suite-programs
	@tests/systems/fetch-kernel $(KERNEL)
	@tests/systems/in-qemu $(KERNEL) env BUILD=$(BUILD) JOBS=1 SUITE_SECONDS=900 tests/run $(KERNEL_SUITES)

# MIRROR may name a Debian mirror.
$(DEBIAN_13):
	@contrib/install-deps containers
	@echo 'Installing Debian 13 in $@'
	@rm -rf $@.partial
	@mkdir -p $(@D)
	@unshare --mount --pid --fork --mount-proc debootstrap --variant=minbase trixie $@.partial $(MIRROR) >/dev/null
	@mv $@.partial $@

test-debian-13: | $(DEBIAN_13) ## Build without a warning in a Debian 13 root, and run a cluster from that build.
	@tests/systems/in-root $(DEBIAN_13) sh -c 'contrib/install-deps build run suites && \
	    make --silent --jobs=$(CORES) WERROR=-Werror suite-programs && tests/run tests/mount/locks.bats tests/server/tls.bats'
