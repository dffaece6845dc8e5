/* options.h: what the command line, fstab and the config file ask of a mount. */
#pragma once

#include "fs/mount/calls/mount.h"

struct options {
    const char *source; /* SERVERS as it was given. */
    char *servers, *mountpoint;
    char *keys;
    char *unsent_dir, *state_dir;
    uint32_t timeout_ms;
    struct mount_options logic;
    bool foreground, insecure, ignore_lock_loss;
    bool no_exec;
};

/* Exits with one line that names the cause if they are bad, and after --help or --version. */
void options_parse(struct options *o, int argc, char **argv);
