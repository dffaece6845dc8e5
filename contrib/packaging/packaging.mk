# Installing, and the Debian package.

PREFIX ?= /usr/local
VERSION := $(shell sed -n 's/.*COORD_VERSION "\(.*\)"/\1/p' include/coord/limits.h)
PUBLIC_LIBCOORD := $(BUILD)/public/libcoord.a

# Each word is SOURCE:TARGET, with TARGET below PREFIX. A source that ends in .in is filled in.
into = $(foreach file,$(wildcard $(2)),$(file):$(1)/$(notdir $(file:.in=)))
INSTALLED_PROGRAMS = $(foreach file,$(PROGRAMS),$(file):bin/$(notdir $(file))) \
    $(call into,share/coordfs,contrib/packaging/prune-updatedb) \
    $(call into,share/coordfs/recipes,contrib/recipes/*)
INSTALLED_FILES = $(PUBLIC_LIBCOORD):lib/libcoord.a \
    $(call into,include/coord,include/coord/*.h) \
    $(call into,lib/pkgconfig,contrib/packaging/libcoord.pc.in) \
    $(call into,lib/systemd/system,contrib/systemd/*.service.in) \
    contrib/systemd/sysusers.conf:lib/sysusers.d/coordfs.conf \
    contrib/completions/coord.bash:share/bash-completion/completions/coord \
    $(call into,share/zsh/$(if $(filter /usr,$(PREFIX)),vendor-completions,site-functions), \
        contrib/completions/_*) \
    $(call into,share/man/man1,docs/man/*.1) \
    $(call into,share/man/man8,docs/man/*.8) \
    $(call into,share/doc/coordfs,README.md LICENSE) \
    $(call into,share/doc/coordfs/docs,docs/*.md docs/*.svg) \
    $(call into,share/doc/coordfs/examples,contrib/examples/* contrib/systemd/*.mount \
        contrib/monitoring/alerts.yml)
OWN_DIRECTORIES := share/coordfs/recipes share/coordfs include/coord \
    $(addprefix share/doc/coordfs,/docs /examples /)

# install_all MODE, WORDS
install_all = for word in $(2); do \
	    source=$${word%%:*} target='$(DESTDIR)$(PREFIX)'/$${word\#*:}; \
	    install -D -m $(1) "$$source" "$$target" || exit; \
	    case $$source in *.in) \
	        sed -i 's|@PREFIX@|$(PREFIX)|; s|@VERSION@|$(VERSION)|' "$$target" || exit; \
	    esac; \
	done

TEST_PROGRAMS += $(PUBLIC_LIBCOORD)

.PHONY: install uninstall deb test-install test-monitoring

# Only the names of include/coord stay global, so that none clashes with a program's own.
$(PUBLIC_LIBCOORD): $(LIBCOORD)
	@mkdir -p $(@D)
	$(LD) --relocatable --whole-archive -o $(@:.a=.o) $<
	objcopy --wildcard -G 'coord_*' -G 'buffer_*' -G 'wire_*' $(@:.a=.o)
	$(AR) rcs $@ $(@:.a=.o)

install: all $(PUBLIC_LIBCOORD) ## Install under PREFIX (/usr/local), and DESTDIR if given.
	@$(call install_all,755,$(INSTALLED_PROGRAMS))
	@$(call install_all,644,$(INSTALLED_FILES))
	@echo 'Installed under $(DESTDIR)$(PREFIX).'

uninstall: ## Remove what `make install` put there. Settings, keys and data stay.
	@for word in $(INSTALLED_PROGRAMS) $(INSTALLED_FILES); do \
	    rm -f '$(DESTDIR)$(PREFIX)'/"$${word#*:}" || exit; \
	done
	@for directory in $(addprefix '$(DESTDIR)$(PREFIX)'/,$(OWN_DIRECTORIES)); do \
	    [ ! -d "$$directory" ] || rmdir --ignore-fail-on-non-empty "$$directory" || exit; \
	done

deb: ## Build a Debian package into build/.
	@contrib/install-deps build package
	@rm -rf $(BUILD)/deb
	@$(MAKE) --silent --no-print-directory install PREFIX=/usr DESTDIR=$(BUILD)/deb >/dev/null
	@contrib/packaging/make-deb $(BUILD)/deb $(VERSION) $(BUILD)

test-install: deb ## Deploy the package on three machines that boot systemd.
	@contrib/install-deps run test containers monitoring
	@$(SUBMAKE) $(BUILD)/debian
	@BUILD=$(BUILD) SUITE_SECONDS=900 tests/run tests/install/*/*.bats

# A Debian that can boot, with all that the package depends on.
$(BUILD)/debian:
	@echo 'Installing Debian in $@'
	@rm -rf $@.partial
	@needed=$$(dpkg-deb --field $(BUILD)/coordfs_$(VERSION)_*.deb Depends | sed 's/([^)]*)//g; s/ //g') && \
	unshare --mount --pid --fork --mount-proc debootstrap --variant=minbase \
	    --include="systemd-sysv,dbus,e2fsprogs,procps,$$needed" \
	    "$$(. /etc/os-release && echo "$$VERSION_CODENAME")" $@.partial >/dev/null
	@mv $@.partial $@

test-monitoring: all ## Have promtool judge the metrics and the alert rules.
	@contrib/install-deps monitoring
	@BUILD=$(BUILD) tests/run tests/server/monitoring/promtool.bats
