/* call.h: a request from the kernel and its reply, as plain data. */
#pragma once

#include "fs/mount/base/host.h"
#include "fs/mount/open/ranges.h"

#include <coord/txn.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

/* Each comment names the fields of struct call that the kind uses. */
enum call_kind {
    CALL_LOOKUP,  /* name */
    CALL_GETATTR, /* perhaps a handle */
    CALL_SETATTR, /* attributes; or resizes and size, perhaps with a handle */
    CALL_READLINK,
    CALL_MAKE,     /* name, mode, data (a symlink's target) */
    CALL_REMOVE,   /* name, flags (COORD_ONLY_DIRECTORY or COORD_NOT_DIRECTORY) */
    CALL_RENAME,   /* name, to_dir, to_name, flags (of renameat2) */
    CALL_CREATE,   /* name, mode, flags (of open) */
    CALL_OPEN,     /* flags (of open). Also of a directory. */
    CALL_GETXATTR, /* name, size */
    CALL_STATFS,
    CALL_ACCESS, /* flags (of access). Only if the mount checks modes. */

    /* These have a handle, unless they come from the replay helper. */
    CALL_READ,    /* offset, size, fills_pages */
    CALL_WRITE,   /* offset, data, flags (of the open file) */
    CALL_READDIR, /* offset, size */
    CALL_FLUSH,   /* lock.owner. For every close of every descriptor. */
    CALL_RELEASE, /* After the last close has returned. */
    CALL_FSYNC,
    CALL_LOCK,      /* lock */
    CALL_TEST_LOCK, /* lock */
    CALL_IOCTL,     /* flags (the command), data */
    CALL_POLL,      /* poller, which is 0 if nobody waits */
    CALL_KINDS,
};

struct attribute_change {
    uint32_t flags; /* COORD_SET_MODE and the like. */
    uint32_t mode, uid, gid;
    int64_t atime_ns, mtime_ns;
    bool is_touch; /* It sets both times to the present, and nothing else. */
};

struct call {
    enum call_kind kind;
    void *token;
    struct caller caller;
    bool is_replay; /* The caller is the replay helper. */
    uint64_t inode, to_dir, handle;
    const char *name, *to_name;
    struct bytes data;
    size_t offset, size;
    unsigned flags;
    mode_t mode;
    bool resizes, fills_pages;
    struct attribute_change attributes;
    struct {
        bool is_flock, unlocks, no_wait;
        uint64_t owner;
        struct range range;
    } lock;
    uint64_t poller;
};

/* Each comment names the fields of struct reply that the kind uses. */
enum reply_kind {
    REPLY_STATUS,     /* error, which may be 0 */
    REPLY_ENTRY,      /* inode, attributes, is_cacheable */
    REPLY_ATTRIBUTES, /* attributes, is_cacheable */
    REPLY_OPENED,     /* open; perhaps inode, and bytes for all of its pages */
    REPLY_CREATED,    /* all that ENTRY and OPENED have */
    REPLY_BYTES,      /* bytes */
    REPLY_WRITTEN,    /* number */
    REPLY_XATTR_SIZE, /* number */
    REPLY_LISTING,    /* listing */
    REPLY_STATFS,     /* usage */
    REPLY_LOCK,       /* conflict */
    REPLY_IOCTL,      /* bytes */
    REPLY_POLL,       /* number (the events) */
};

struct listed {
    const char *name;
    uint64_t number;
    mode_t type;
};

struct reply {
    enum reply_kind kind;
    int error; /* A negative errno. */
    uint64_t inode;
    struct stat attributes;
    bool is_cacheable; /* The kernel may use the attributes until we drop them. */
    struct {
        uint64_t handle;
        bool reads_pages, keeps_pages, sends_flushes;
    } open;
    struct bytes bytes;
    size_t number;
    struct {
        const struct listed *entries; /* The host sends as many as fit in `room` bytes. */
        size_t count, first_offset, room;
    } listing;
    const struct statvfs *usage;
    struct {
        bool exists;
        struct range range;
        pid_t process; /* 0 on another host. */
    } conflict;
};
