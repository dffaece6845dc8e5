/* paging.h: what the kernel is told about a file's size, and what fills its page cache.
 * read(2) is served from each handle's own version. sendfile and mmap go through the page cache and
 * the size in the kernel's inode, which all handles share, and we cannot tell at open() who will.
 *   P1  While a new reader may be using the page cache, the size and pages stay as they are: for
 *       PAGING_HOLD_MS, or until it shows that it is not. Others wait that out (holds.c).
 *   P2  A reader's open() returns only when the kernel has the size of the version that it gets,
 *       and no reply on its way can change that (sizes.c). If this is in doubt it fails with
 *       ESTALE, once, and the kernel walks the path again (opening.c).
 *   P3  fstat gives the size of the caller's own version, without the kernel keeping it
 *       (attributes.c).
 *   P4  A permission check that follows a lookup goes by the mode and owner that the cache had at
 *       that lookup, or by later ones (access.c). */
#pragma once

#include "fs/mount/cache/value.h"

#include <glib.h>
#include <sys/types.h>

enum { PAGING_HOLD_MS = 50 };

struct inode;
struct mount;
struct request;
struct fuse_entry_param;

struct paging {
    struct value *value; /* What the pages are filled from, while it is held. */
    GQueue holds;        /* By deadline. */
    bool writer_waits;   /* For the holds to end, so no new ones are given. */

    size_t size;       /* As the kernel was last told, */
    uint64_t number;   /* and the same for the inode number. */
    bool doubtful;     /* It may have another size, or be about to get one. */
    bool cached;       /* It may be using attributes without asking. */
    unsigned retries;  /* Opens that are going round again. */
    GQueue overriders; /* Threads that may yet set it regardless. */
    uint64_t voidings; /* How often the replies on their way were voided, */
    int64_t voided_ms; /* and when last. */

    struct {
        uint32_t mode, uid, gid; /* As the kernel was last told. */
        int64_t taken_ms;        /* When it will surely have them. */
        bool checking;           /* A lookup has begun a check, which lasts until then. */
    } access;
};

struct hold {
    GList link; /* Its data is NULL unless it is in a queue. */
    int64_t until_ms;
};

/* threads.c */

struct threads {
    GHashTable *by_id;
    GQueue by_age;
};

void threads_init(struct threads *threads);
/* The thread has made a new call, or otherwise shown that its last one is over. */
void thread_seen(struct mount *m, pid_t id);

/* holds.c */

void paging_hold(struct inode *inode, struct hold *hold);
void paging_unhold(struct inode *inode, struct hold *hold);

/* Waits until a reply to the caller may change the kernel's size. */
bool paging_may_resize(struct request *r);

/* The bytes for a read that fills the page cache. */
bool paging_read(struct request *r, struct bytes *bytes);

/* sizes.c */

/* The node has changed. */
void paging_changed(struct inode *inode);

enum override {
    OVERRIDE_EXACTLY,
    OVERRIDE_AT_LEAST,   /* A write. */
    OVERRIDE_TRUNCATION, /* Exactly, and until then the kernel ignores all other replies. */
};

/* The reply to r will make the kernel set the size whatever has happened meanwhile. */
void paging_override(const struct request *r, struct inode *inode, enum override how, size_t size);

/* access.c */

/* For a lookup: waits until no reply on its way can leave the kernel with an old mode or owner. */
bool paging_await_access(struct request *r, struct inode *inode);
/* Waits until a write, or an open that truncates, may be answered. */
bool paging_may_write(struct request *r);

/* opening.c */

/* Steps towards a reader's open(). True: *value is what it gets, and the caller is to call
 * paging_hold() on its handle. */
bool paging_open(struct request *r, struct value **value);

/* Sends the open() round again, or fails it with `error` if this is the second time. */
void paging_retry_open(struct request *r, int error);
/* Waits for the value of a file that is being opened, and goes round again if it is removed. */
bool paging_await_value(struct request *r, struct inode *inode);
/* Steps towards the reply to a lookup, which may belong to an open() that is going round again. */
bool paging_lookup(struct request *r, struct inode *inode);
/* Whatever happens to this open(), it is not sent round again. */
void paging_end_open(const struct request *r);

/* attributes.c */

/* For a reply that gives the kernel one more hold on the inode: a lookup's, or a creation's. */
struct fuse_entry_param paging_entry(const struct request *r, struct inode *inode);
struct fuse_entry_param paging_new_entry(const struct request *r, struct inode *inode);

/* Replies with the attributes that all may see, without waiting. */
void paging_reply_shared(struct request *r);
/* Replies with those that the caller should see. */
void paging_reply_stat(struct request *r);
/* Replies to a change of them. */
void paging_reply_changed(struct request *r);
