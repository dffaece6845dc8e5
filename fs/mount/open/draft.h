/* draft.h: what the writers of one inode have written and the cluster does not have yet.
 *
 *   CLEAN ──write──▶ OPEN ──publish──▶ DUE ──▶ SENT ──▶ CLEAN      and from any state ──▶ FAILED
 *                                       ▲───────┘ its session ended, or its base changed
 *
 *   D1  Nothing leaves the host until draft_publish(), and then all of it, in one commit.
 *   D2  A publication belongs to its draft. It goes on whoever stops waiting, for as long as it
 *       takes, and nobody writes meanwhile.
 *   D3  An edit never undoes another writer's bytes: it is redone on them, or it fails.
 *   D4  A draft that was written under a lock is not carried past the loss of that lock. */
#pragma once

#include "fs/mount/open/birth.h"
#include "fs/mount/open/edits.h"
#include "fs/mount/open/ephemerals.h"
#include "fs/mount/open/locks.h"

struct drafts {
    struct cluster *cluster;
    struct ephemerals *ephemerals;
    const struct locks *locks;
    GQueue all;
    GQueue publishing;     /* The drafts that are DUE or SENT. */
    struct waitlist moved; /* Woken whenever a publication ends. */
    unsigned unsent;       /* Counts the drafts that could not be published. */
};

enum draft_state { DRAFT_CLEAN, DRAFT_OPEN, DRAFT_DUE, DRAFT_SENT, DRAFT_FAILED };

/* Who hears how a publication ends. */
enum audience {
    AUDIENCE_CALLER, /* A call that is waiting, and can return an error. */
    AUDIENCE_DEAF,   /* The file is still open, but no error would reach its writer. */
    AUDIENCE_GONE,   /* The last close() has returned. */
};

struct times {
    uint32_t flags; /* COORD_SET_ATIME, COORD_SET_MTIME. */
    int64_t atime_ns, mtime_ns;
};

struct draft {
    struct drafts *drafts;
    struct inode *inode; /* Referenced and pinned. */
    GList link, publishing_link;
    unsigned writers;         /* How many open files write to it. */
    bool is_shown;            /* The inode shows its bytes. Not if readers had the inode first. */
    struct node *dir;         /* Where the file was when it was opened. Referenced. */
    uint64_t quota_directory; /* The node of the tightest quota above the file, or 0. */
    unsigned boxes;           /* The drop boxes that the file was made in. */
    char *final_name;         /* For a file from a box to read back. */

    uid_t uid;
    pid_t opener;  /* The process that opened it. */
    GArray *users; /* The pid_t of each process that has opened it or written. */
    struct fork_mark opened;
    uint64_t closes; /* Counts the descriptors that were closed. */
    bool has_killed_user;

    enum draft_state state;
    int error;           /* FAILED: why. */
    struct value *value; /* CLEAN: the version that was opened, or NULL if none is needed. */
    uint64_t base_mzxid; /* The version that the edits apply to. */
    struct edits edits;
    struct times times;
    bool is_written;  /* Bytes have been written since it was last CLEAN. */
    bool is_appended; /* All of its bytes belong after any that the file has. */
    bool was_read;    /* The writer may depend on the base, and holds no lock to protect that. */
    uint64_t changes,
        changes_published; /* Count its edits, and those that are no longer pending. */

    GArray *locks; /* The names of the locks that it was written under, or NULL. */
    bool has_lost_lock;
    struct {
        pid_t thread;
        uint64_t grants;
    } last_user; /* Spares draft_note_user() from looking at the same thread again. */

    enum audience audience;
    struct coord_call *call;
    struct waiter waiter;  /* OPEN: for its writer to pause. DUE: for its turn. */
    struct waitlist ended; /* Woken when a publication ends. */
};

void drafts_init(struct drafts *drafts, struct cluster *c, struct ephemerals *ephemerals,
                 const struct locks *locks);

/* A lock_loss, whose context is the struct drafts. */
void drafts_note_lost_lock(void *drafts, uint64_t name);

/* Gives up on every draft, and keeps the bytes of those that had any. */
void drafts_abandon(struct drafts *drafts, int error);

/* Adds a writer to the inode's draft, making one from `version` if need be. That may be NULL for a
 * writer that only truncates or appends. */
struct draft *draft_join(struct drafts *drafts, struct inode *inode, struct value *version,
                         const struct caller *caller);
/* The last writer must not leave while the draft is OPEN, DUE or SENT. */
void draft_leave(struct draft *draft);

/* Whether it has something to publish, or is publishing it. */
bool draft_is_dirty(const struct draft *draft);
bool draft_is_publishing(const struct draft *draft);
/* Whether its writers have only emptied the file. */
bool draft_is_bare(const struct draft *draft);
/* Whether the file has changed since the version that the edits apply to. */
bool draft_is_outdated(const struct draft *draft);

bool draft_has_user(const struct draft *draft, pid_t process);
/* Call before a thread writes, or has the draft published. */
void draft_note_user(struct draft *draft, pid_t thread);

/* The draft must be CLEAN or OPEN, and have a value unless it is being emptied. */
void draft_write(struct draft *draft, size_t offset, struct bytes bytes);
void draft_truncate(struct draft *draft, size_t size);
/* Has the draft of a new file publish that file, even if nothing is written. */
void draft_begin_empty(struct draft *draft);
/* Takes the times that the operation sets, which its publication then keeps. */
void draft_set_times(struct draft *draft, const struct coord_op *op);

/* A FAILED draft may start afresh, unless its writer was killed. */
void draft_forgive(struct draft *draft);

/* Goes on from that version, with any edits that are still unpublished. */
void draft_rebase(struct draft *draft, struct value *version);

/* Both do nothing unless the draft is OPEN. draft_publish_at_pause() waits until nobody has written
 * for a moment. */
void draft_publish(struct draft *draft, enum audience audience);
void draft_publish_at_pause(struct draft *draft);

/* Drops the draft's bytes. With an error the draft becomes FAILED, and takes no more. */
void draft_discard(struct draft *draft, int error);
/* As draft_discard(), but the bytes are kept in a local file. */
void draft_give_up(struct draft *draft, int error);

/* Walks the dirty drafts of a file: pass NULL for the first. Returns NULL after the last. */
struct draft *draft_next_dirty(const struct file *file, const struct draft *previous);

/* A later write from this host has been committed. On a disk these truncations would have come
 * before it, so they must not come after. */
void drafts_drop_bare(const struct file *file);

/* Whether a file of that name is on its way from one of the directory's boxes. */
bool drafts_are_dropping(const struct drafts *drafts, const struct node *dir, const char *name);

/* What a draft's waiter runs. */
void draft_resume(struct waiter *waiter);
