/* judge.h: holds what processes do and see against the true tree.
 *   J1  A change or a lock acts on what its path named during the call.
 *   J2  Each commit to a file is one writer's whole work, once; and a success has been committed.
 *   J3  What is read through one open file is one version, and under a lock the present one.
 *   J4  Conflicting locks never overlap, and what is written under one commits in its session.
 * A `since` is the last zxid before a call began. Nothing that the replay helper does is judged. */
#pragma once

#include "tests/sim/mount/machine.h"
#include "tests/sim/oracle.h"

enum work_kind { WORK_REWRITE, WORK_APPEND, WORK_EDIT };

/* What is written through one open file. */
struct work {
    uint32_t id;
    enum work_kind kind;
    struct client *client;
    pid_t opener;
    uint64_t since, inode, node;
    struct spot spot;
    bool is_new; /* The true tree did not have the node when it was opened. */

    struct cells cells; /* Those that have been written, or are being. */
    size_t offset;
    struct cells base; /* What an editor has read. */
    bool has_read;
    uint64_t lock_handle, lock_session; /* Of the lock that it is being written under, or 0. */
    bool was_under_lock;
    bool holds_lock; /* Through its own file, so it may be published before the close. */
    int64_t began_us;

    bool is_open, is_published;
    bool is_cancelled; /* Its opener was killed. */
    bool may_be_late;  /* The search for sharers could not be sure. */
    bool was_unlinked; /* Its host may have removed the new file. */
    bool may_be_lost;  /* Its writer was told so or was killed, or its machine crashed. */
};

/* One run at a time has the judge. */
void judge_begin(struct sim *sim);
void judge_end(void);
const struct annals *judge_annals(void);

/* Of paths. */

void judge_open(struct process *p, struct open_file *file, uint64_t since, struct path path,
                const struct spot *spot);
void judge_subject(struct process *p, uint64_t since, struct path path, const struct spot *spot,
                   uint64_t node);
void judge_arrival(struct process *p, uint64_t since, struct path path, const struct spot *spot);
void judge_departure(struct process *p, uint64_t since, struct path path, const struct spot *spot,
                     uint64_t node);
/* Both walks of a call have ended in ESTALE. */
void judge_staleness(struct process *p, uint64_t since);
/* A call that may remove or replace what has that name begins, or ends. */
void judge_unlinking(struct process *p, const struct spot *spot);
void judge_unlinked(struct process *p);

/* Of writes. */

/* Call before the open. The judge owns the work. */
struct work *judge_new_work(struct process *p, enum work_kind kind);
void judge_attach(struct work *work, struct open_file *file);
/* Whether the opener of this work has an unpublished rewrite of what may be the same file. */
bool judge_follows_own_rewrite(const struct work *work);
/* Adds cells to the work, and returns their bytes. */
struct bytes judge_more_cells(struct work *work, size_t count);
/* The writer has been told that the work is published. */
void judge_success(const struct work *work);
/* Fails unless a write or a close may give that error, once the open has succeeded. */
void judge_outcome(struct process *p, struct work *work, int error);
void judge_closing(struct process *p, struct open_file *file);
void judge_closed(struct process *p, struct open_file *file, int error);
void judge_unsure_search(struct client *c, uint64_t inode);
void judge_unsent(struct bytes bytes);
void judge_crash(struct client *c);
void judge_end_of_mount(struct client *c);

/* Of reads and locks. */

/* `size` is what fstat(2) said at some time of the reading. */
void judge_read(struct process *p, const struct open_file *file, const struct cells *cells,
                size_t size);
void judge_stat(struct process *p, uint64_t since, uint64_t node, size_t size);
void judge_grant(struct process *p, struct open_file *file, bool is_flock, struct range range);
void judge_unlocking(struct process *p, struct open_file *file);
/* Fails unless the error is 0, is one that any call may give, or is in the list, which ends in 0.
 */
void judge_error(struct process *p, const char *call, int error, const int *allowed);
