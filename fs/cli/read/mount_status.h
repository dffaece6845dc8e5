/* mount_status.h: a mount's @status file, which says how the mount's session is, and carries
 * transactions (see fs/control.h). */
#pragma once

#include <coord/txn.h>

struct mount_status {
    bool connected; /* The mount has a server, so what it shows is fresh. */
    bool serving;   /* Reads work. */
    bool expired;
    uint64_t session;
};

/* Returns a descriptor of that directory's @status, having read it; -ENOMOUNT elsewhere. */
int status_open(int dir, struct mount_status *status);

/* Reads an open @status again, which also clears the descriptor's POLLPRI. */
int status_read(int fd, struct mount_status *status);

/* Sends the request, makes the ioctl, and replaces reply's content with what it gives. */
int status_call(int fd, unsigned long call, struct bytes request, struct buffer *reply);

/* Commits a transaction, and replaces reply's content with the encoded result. */
int status_commit(int fd, const struct coord_txn *txn, struct buffer *reply);

/* Waits until all that this mount has sent is committed. */
int status_flush(int fd);

/* Waits until the mount shows all that any host committed before. fd is dir's @status. */
int status_catch_up(int fd, int dir);
