/* paging.h: what the kernel is told about a file's size, and what fills its page cache.
 * read(2) is served from each handle's own version. sendfile and mmap go through the page cache and
 * the size in the kernel's inode, which all handles share, and we cannot tell at open() who will.
 *   P1  While a new reader may be using the page cache, the size and pages stay as they are: for
 *       PAGING_HOLD_MS, or until it shows that it is not. Others wait that out.
 *   P2  A reader's open() returns only when the kernel has the size of the version that it gets.
 *       If that is in doubt it fails with ESTALE, once, and the kernel walks the path again.
 *   P3  fstat gives the size of the caller's own version, without the kernel keeping it. */
#pragma once

#include "fs/mount/cache/value.h"

#include <glib.h>
#include <sys/types.h>

enum { PAGING_HOLD_MS = 50, WALKER_SLOTS = 256 };

struct handle;
struct inode;
struct request;
struct fuse_entry_param;

struct paging {
    struct value *value; /* What the pages are filled from, while it is held. */
    size_t size;         /* As the kernel was last told, */
    uint64_t number;     /* and the same for the inode number. */
    uint64_t resizes;    /* Counts the times that the kernel's size may have changed. */
    int64_t resized_ms, changed_ms;
    bool cached; /* The kernel may be using attributes without asking. */
    bool writer_waits;
    GQueue holds; /* By deadline. */
};

struct hold {
    GList link; /* Its data is NULL unless it is in a queue. */
    int64_t until_ms;
};

/* The last lookup of each thread, as far as there is room: what comes next is part of that call. */
struct walkers {
    struct walker {
        pid_t thread;
        const struct inode *inode; /* Not held, and only compared. */
        uint64_t resizes;
        bool stat_expected;
    } slots[WALKER_SLOTS];
    GHashTable *retrying; /* Threads whose open() we have sent round again. */
};

void walkers_init(struct walkers *w);

/* The node has changed. */
void paging_changed(struct inode *inode);

/* For a reply that gives the kernel one more hold on the inode. */
struct fuse_entry_param paging_entry(struct inode *inode, pid_t thread);

/* Replies with the attributes that all may see, without waiting. */
void paging_reply_shared(struct request *r);
/* Replies to a change of them. The kernel keeps this size, and appends at it. */
void paging_reply_changed(struct request *r);
/* Replies with those that the caller should see. */
void paging_reply_stat(struct request *r);

/* Steps towards a reader's open(). True: *value is what it gets, and the caller is to call
 * paging_hold() on its handle. */
bool paging_open(struct request *r, struct value **value);

/* Sends the open() round again, or fails it with `error` if this is the second time. */
void paging_retry_open(struct request *r, int error);
bool paging_is_retrying(const struct request *r);
/* Whatever happens to this open(), it is not sent round again. */
void paging_end_open(const struct request *r);

/* Waits until the caller may change the kernel's size by writing. */
bool paging_may_resize(struct request *r);

/* The bytes for a read that fills the page cache. */
bool paging_read(struct request *r, struct bytes *bytes);

void paging_hold(struct inode *inode, struct hold *hold);
void paging_unhold(struct inode *inode, struct hold *hold);
