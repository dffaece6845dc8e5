/* mount_status.h: a mount's @status file, which says how its session is (see fs/control.h). */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct mount_status {
    bool connected; /* To a server, so that what the mount shows is fresh. */
    bool serving;   /* Reads work. */
    bool expired;
    uint64_t session;
};

/* Returns a descriptor of that directory's @status, having read it; -ENOMOUNT elsewhere. */
int status_open(int dir, struct mount_status *status);

/* Also clears the descriptor's POLLPRI. */
int status_read(int fd, struct mount_status *status);
