/* settings.h: the flags of `coordd serve`, checked and in the form that the server uses. */
#pragma once

#include "lib/address.h"
#include "server/admin/command.h"
#include "server/zab/members.h"

struct settings {
    const char *data;
    const char *keys; /* Or NULL. */
    uint32_t id;
    struct members members;
    struct address clients;     /* Where to listen. A Unix socket for a server without --cluster. */
    struct address zk, metrics; /* Their port is 0 if they are not wanted. */
    const char *zk_root;
    bool zk_insecure;
    uint32_t zk_timeout_ms_min, zk_timeout_ms_max;
    uint32_t zk_container_sweep_ms;        /* 0 if not given. */
    uint64_t quota_bytes, connections_max; /* 0 if not given. */
    /* In the form of the tree's settings, or empty if not given. */
    char history_age[sizeof "18446744073709551615"], history_size[sizeof "18446744073709551615"];
};

/* The settings borrow from the command. On failure *error is one line, which the caller frees. */
bool settings_parse(const struct command *command, struct settings *settings, char **error);
