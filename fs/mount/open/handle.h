/* handle.h: an open file. It reads one version: its inode's, or its draft if it writes.
 * The memory that a user's open files take is bounded, since any user could otherwise grow the
 * daemon without limit. */
#pragma once

#include "fs/mount/inodes/route.h"
#include "fs/mount/open/draft.h"

struct handles {
    struct cluster *cluster;
    GHashTable *by_id;
    uint64_t last_id;
    GHashTable *accounts; /* Bytes, by uid. */
    GQueue unconfirmed;   /* In the order of opening. */
};

/* Whether the path that was opened named the file at some moment of the open(2). */
enum certainty {
    OPEN_UNCONFIRMED, /* The cache said so, and may have been trailing. */
    OPEN_CONFIRMED,
    OPEN_DOUBTFUL, /* The path has changed, perhaps before the open. */
};

struct handle {
    struct handles *table;
    struct opening opening; /* Has the id, which is never reused. */
    struct inode *inode;    /* Referenced and pinned. */
    GList link;             /* Among the inode's handles. */
    unsigned refs;
    int flags; /* The flags of open(2). */
    uid_t uid;
    size_t charged_bytes;

    struct draft *draft;
    /* A reader's version if that is not its inode's, because others have the inode open too. */
    struct value *own_value;
    bool reads_pages; /* The kernel answers its read(2) from the inode's pages. */
    bool was_flushed; /* A descriptor of it has been closed. */
    size_t name_read; /* In a drop box: how much of the final name has been read back. */
    uint64_t box;     /* In a drop box: the box's inode id. */
    char *box_name;   /* In a drop box: the name under which the kernel knows the file. */

    enum certainty certainty;
    struct route route; /* While it is unconfirmed. */
    GList unconfirmed_link;

    /* Owned by calls/. */
    struct status *status;
    struct listing_page *page;
};

void handles_init(struct handles *table, struct cluster *c);
void handles_destroy(struct handles *table);

/* Returns NULL if there is none. */
struct handle *handle_find(const struct handles *table, uint64_t id);

/* Goes back from that link among an inode's handles, and returns the first that the thread's
 * process or an ancestor has opened; or NULL. Each handle that is not skipped costs looks into
 * /proc. */
const struct handle *handle_of_ancestry(const GList *link, pid_t thread, bool skips_confirmed);

/* Whether the user's open files may take that much more memory. */
bool handles_fit_memory(const struct handles *table, uid_t uid, size_t bytes);

/* Makes a handle. If there is a draft, the caller has joined it, and the handle will leave it. The
 * one reference is the kernel's, until its last close. */
struct handle *handle_new(struct handles *table, struct inode *inode, struct draft *draft,
                          const struct caller *caller, int flags);

/* Makes the handle of a directory that was opened before a crash. */
void handle_revive(struct handles *table, uint64_t id, struct inode *dir,
                   const struct caller *caller);
/* Both accept NULL. Dropping the last reference ends the handle's locks and, for @held, removes the
 * file. */
struct handle *handle_ref(struct handle *handle);
void handle_unref(struct handle *handle);

/* The version that the handle reads. NULL for a writer that has only appended. */
struct value *handle_value(const struct handle *handle);

/* Whether the handle reads another version than that of its inode's size and pages. */
bool handle_has_diverged(const struct handle *handle);
void handle_set_own_value(struct handle *handle, struct value *value);

/* Counts the handle's memory again, and `more` bytes besides. */
void handle_charge(struct handle *handle, size_t more);
/* The node has changed, so its old versions are now its readers' alone. */
void handles_changed(const struct node *node);

/* Has the mirror ask about each open file itself when it catches up. From the listings alone, a
 * file that has moved to a directory that this host does not follow would seem to be removed. */
void handles_follow_files(const struct handles *table);

/* The handle was opened by that route, from the cache. Takes over the route's hops. */
void handle_await_confirmation(struct handle *handle, struct route *route);

void handle_doubt(struct handle *handle);
/* The handle was opened through that one, which may be NULL. */
void handle_copy_certainty(struct handle *handle, const struct handle *first);

/* Whether the route of an unconfirmed handle passes the file, which may be NULL. */
bool handles_rest_on(const struct handles *table, const struct file *file);

/* Settles the certainty of the handles up to that id, and of those opened before that time. Call
 * when the cache has all that was committed before they were opened. */
void handles_confirm(struct handles *table, uint64_t up_to_id, int64_t before_ms);
