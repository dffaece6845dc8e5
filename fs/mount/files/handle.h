/* handle.h: an open file. It reads one version, and what it writes is a draft of its own until
 * that is published (publish.h). */
#pragma once

#include "fs/mount/request.h"

struct times {
    uint32_t flags; /* COORD_SET_ATIME, COORD_SET_MTIME. */
    int64_t atime_ns, mtime_ns;
};

struct draft {
    bool dirty;
    bool replaces; /* It owes nothing to the file's old bytes. If not, it edits base_mzxid. */
    bool doomed;   /* A process that was to fill it was killed before anybody wrote. */
    uint64_t base_mzxid;
    uint64_t lock_losses; /* The mount's, when it was begun. */
    int64_t began_ms;
    bool written;
    GHashTable *writers; /* The processes that have, besides the opener. NULL if none. */
    struct times times;
    struct coord_call *call; /* While it is being published. */
    bool late;               /* Published after the last close() has returned. */
};

enum lock_state { LOCK_NONE, LOCK_WAITING, LOCK_GRANTED, LOCK_HELD, LOCK_LOST };

struct lock {
    enum lock_state state;
    bool shared, no_wait;
    uint64_t node, token, fence;
    uint32_t pid;
    int error; /* Why the wait ended without a grant. */
    struct coord_call *call;
    const struct request *asker; /* One flock(2) at a time. */
};

struct handle {
    struct inode *inode; /* Held. */
    GList link;          /* Among the inode's. */
    unsigned holds;
    int flags; /* Those of open(2). */
    uid_t uid;
    pid_t opening_thread;
    pid_t opener; /* A writer's process, which may outlive that thread; a reader's thread. */
    uint32_t guard_row;
    uint64_t open_file;
    int64_t opened_ms;

    struct value *value; /* Its version or its draft. NULL: the present one, when it needs one. */
    uint64_t seen_mzxid; /* Appends change the value in place: this is as of the last read. */
    size_t written_to;   /* Where the last write ended. */
    bool has_read, flushed;
    bool shares_draft; /* Its value was another handle's draft when it was opened. */
    size_t name_read;  /* In a drop box: how much of the final name has been read back. */
    struct hold hold;

    struct node *dir; /* A writer's: where the file was when it was opened. Held. */
    struct draft draft;
    GList publishing_link;
    int error; /* Its draft is lost, and it refuses to write any more. */
    struct lock lock;

    struct status *status; /* For @status. */
};

/* The one hold is the kernel's, until RELEASE. Returns NULL if too many files are open. */
struct handle *handle_new(struct inode *inode, const struct request *r);
struct handle *handle_hold(struct handle *handle);
/* Takes NULL. The last release frees the file's lock and, for @held, removes it. */
void handle_release(struct handle *handle);

/* Takes NULL. */
void handle_set_version(struct handle *handle, struct value *value);

/* Makes sure that r->handle has a version to read or edit. */
bool handle_await_value(struct request *r);

/* Unless it has a draft, the handle goes on with the present version. */
void handle_refresh(struct handle *handle);

/* Whether what the handle sees is not the file's present version. */
bool handle_has_own_view(const struct handle *handle);

/* A handle with a draft that the thread's process opened, or NULL. */
struct handle *handle_drafting_for(const struct inode *inode, pid_t thread);

/* The oldest handle with a draft, or NULL. */
struct handle *handle_oldest_drafting(const struct inode *inode);

/* Turns the handle's version, or nothing if it `replaces`, into a draft. */
void draft_begin(struct handle *handle, bool replaces);
/* The handle is clean again, and keeps the bytes as its version. */
void draft_end(struct handle *handle);
/* The bytes are not to be published. With an error, the handle never writes again. */
void draft_discard(struct handle *handle, int error);

void draft_add_writer(struct handle *handle, pid_t thread);
bool draft_has_writer(const struct handle *handle, pid_t thread);

/* Whether all that the handle has done is open with O_TRUNC. */
bool draft_is_bare(const struct handle *handle);
