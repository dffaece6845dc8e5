/* calls.h: the steps that answer system calls (request.h). table.c fills in their arguments. */
#pragma once

#include "fs/mount/files/handle.h"

extern const struct fuse_lowlevel_ops MOUNT_OPERATIONS;

/* names.c */
void call_lookup(struct request *r);
void call_make(struct request *r); /* mkdir, symlink or mknod, by attributes.st_mode. */
void call_remove(struct request *r);
void call_rename(struct request *r);
void call_readlink(struct request *r);

/* Returns 0 if a new node may have that name in the directory, or in its box. */
int name_check(const struct inode *dir, const char *name);

/* listing.c */
void call_opendir(struct request *r);
void call_readdir(struct request *r);
void call_releasedir(struct request *r);

/* attributes.c */
void call_getattr(struct request *r);
void call_setattr(struct request *r);
void call_statfs(struct request *r);
/* A write by anybody but root clears the set-id bits, which direct I/O leaves to us. */
bool drop_privileges(struct request *r);

/* fields.c */
void call_getxattr(struct request *r);

/* open.c */
void call_create(struct request *r);
void call_open(struct request *r);

/* transfer.c */
void call_read(struct request *r);
void call_write(struct request *r);
/* Edits the handle's draft as ftruncate(2) does. */
bool draft_truncate(struct request *r, size_t size);

/* close.c */
void call_flush(struct request *r);
void call_release(struct request *r);
void call_fsync(struct request *r);

/* flock.c */
void call_flock(struct request *r);

/* status.c */
void status_read(struct request *r);
void status_poll(struct request *r, struct fuse_pollhandle *poller);
void status_open(struct handle *handle);
void status_close(struct handle *handle); /* Takes any handle. */
/* Wakes those who poll, if they have something to hear. */
void status_announce(struct mount *m);

/* control.c */
void call_ioctl(struct request *r);

struct status {
    GList link;
    struct fuse_pollhandle *poller;
    uint64_t changes_seen;
    GString *text;
    struct buffer transaction, result;
    size_t result_read;
};
