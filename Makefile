# Plain `make` builds the programs into build/bin. `make help` lists the other targets.
# SANITIZE=address,undefined (or thread) builds the same into a directory of its own.

comma := ,
BUILD ?= build$(if $(SANITIZE),/$(subst $(comma),-,$(SANITIZE)))

# Warnings are errors only for the tests, so that a newer compiler cannot stop a user's build.
export WERROR ?= $(if $(filter test test-%,$(MAKECMDGOALS)),-Werror)

CFLAGS ?= -O2 -g
WARNINGS := -Wall -Wextra -Wconversion -Wshadow -Wformat=2 -Wstrict-prototypes \
            -Wmissing-prototypes -Wvla $(WERROR)
SANITIZERS := $(if $(SANITIZE),-fsanitize=$(SANITIZE) -fno-sanitize-recover=all -O1 -g1)
LIBRARY_HEADERS = $(patsubst -I%,-isystem %,$(shell pkg-config --silence-errors --cflags fuse3 glib-2.0))
SOURCE_FLAGS = -std=gnu11 -D_GNU_SOURCE -D_FILE_OFFSET_BITS=64 -Iinclude -iquote . $(LIBRARY_HEADERS)
COMPILE = $(CC) $(SOURCE_FLAGS) $(WARNINGS) $(CPPFLAGS) $(CFLAGS) $(SANITIZERS) -pthread -MMD -MP
LINK = $(CC) $(CFLAGS) $(SANITIZERS) $(LDFLAGS) -pthread -Wl,--as-needed
LDLIBS += -lfuse3 -lnng -lsqlite3 -lglib-2.0 -lJudy -lxxhash -lmbedtls -lmbedx509 -lmbedcrypto -lsystemd

objects = $(patsubst %.c,$(BUILD)/obj/%.o,$(filter-out %/main.c,$(wildcard $(1))))
LIBCOORD := $(BUILD)/lib/libcoord.a
LIBSERVER := $(BUILD)/lib/libserver.a
LIBMOUNT := $(BUILD)/lib/libmount.a
BIN := $(BUILD)/bin
PROGRAMS := $(addprefix $(BIN)/,coordd coordfs coord)

.PHONY: all clean help recompile
.SECONDARY:

all: $(PROGRAMS) ## Build coordd, coordfs and coord.

# lib/sqlite/ is left out of libcoord, whose users need no SQLite.
$(LIBCOORD): $(call objects,$(filter-out lib/sqlite/%,$(wildcard lib/*.c lib/*/*.c)))
$(LIBSERVER): $(call objects,server/*/*.c server/*/*/*.c lib/sqlite/*.c)
$(LIBMOUNT): $(call objects,fs/mount/*.c fs/mount/*/*.c fs/guard/*.c fs/host/*.c lib/sqlite/*.c)

$(BIN)/coordd: $(BUILD)/obj/server/main.o $(LIBSERVER) $(LIBCOORD)
$(BIN)/coordfs: $(BUILD)/obj/fs/mount/main.o $(LIBMOUNT) $(LIBCOORD)
$(BIN)/coord: $(BUILD)/obj/fs/cli/main.o $(call objects,fs/cli/*.c fs/cli/*/*.c) $(LIBCOORD)

$(PROGRAMS):
	@mkdir -p $(@D)
	$(LINK) -o $@ $(filter %.o %.a,$^) $(LDLIBS)

$(BUILD)/lib/%.a:
	@mkdir -p $(@D)
	@rm -f $@
	$(AR) rcs $@ $^

$(BUILD)/obj/%.o: %.c
	@mkdir -p $(@D)
	$(COMPILE) -c -o $@ $< 2>$@.warnings; status=$$?; cat $@.warnings >&2; exit $$status

# An object that plain `make` built with a warning is compiled again for the tests, and so fails them.
ifneq ($(WERROR),)
$(basename $(shell find $(BUILD)/obj -name '*.o.warnings' -size +0 2>/dev/null)): recompile
endif

clean: ## Remove all that was built.
	rm -rf build

help: ## Show this list.
	@sed -n 's/^\([a-z-]*\):.*## /\1\t/p' $(filter-out %.d,$(MAKEFILE_LIST)) | expand -t 14

include $(wildcard contrib/*.mk contrib/*/*.mk tests/*.mk tests/*/*.mk)
-include $(shell find $(BUILD)/obj -name '*.d' 2>/dev/null)
