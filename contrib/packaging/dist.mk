# The tarball for other distributions: what `make install` installs, and the libraries that it needs.

DIST = $(BUILD)/dist/coordfs-$(VERSION)-$(shell uname -m)
OLD_GLIBC := $(BUILD)/obj/contrib/packaging/old_glibc.o

# The programs are linked again, to look for libraries in ../lib/coordfs. The older DT_RPATH is
# used because, unlike DT_RUNPATH, it also holds for the libraries that those libraries need.
DIST_LDFLAGS := $(OLD_GLIBC) -s -Wl,--disable-new-dtags,-rpath,\$$$$ORIGIN/../lib/coordfs

.PHONY: dist

dist: all $(OLD_GLIBC) ## Build a tarball into build/ that runs from any directory, on other distributions too.
	@contrib/install-deps build package
	@rm -rf $(BUILD)/dist
	+@$(SUBMAKE) install BIN=$(BUILD)/dist/bin LDFLAGS='$(LDFLAGS) $(DIST_LDFLAGS)' DESTDIR=$(BUILD)/dist >/dev/null
	@mv $(BUILD)/dist$(PREFIX) $(DIST)
	@contrib/packaging/make-dist $(DIST) $(BUILD)
