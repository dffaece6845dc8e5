/* walk.h: what each thread has looked up since its last other call. The kernel walks a path one
 * lookup at a time, and then asks us to act on the inode that it found. If we answer ESTALE, it
 * walks the path once more and asks again; a second ESTALE reaches the program.
 * FUSE does not say where a system call begins or ends. So a route may have hops from an earlier
 * stat(2), and a retry may fail in the kernel without our hearing of it. */
#pragma once

#include "fs/mount/inodes/inode.h"
#include "fs/mount/inodes/trail.h"

/* Why a thread was made to walk its path again, and what its second walk must find. */
struct retry {
    bool is_due;
    bool has_caught_up; /* The mount caught up before the second walk began. */
    unsigned paths;     /* How many the system call has. */
    bool opens;         /* The walk must find an inode of the thread's own. */
    bool needs_bytes;   /* That inode's bytes must have been fetched. */
    bool only_reads;
    /* The thread's working directory, until the walk has left it with no move still to replay. */
    uint64_t moving_start;
    uint64_t first_end; /* The inode that the first walk found, or 0. */
    bool was_end_false; /* The first walk should not have found that inode. */
};

struct walk {
    struct route route; /* The route of the last path. */
    /* The route of the path before that, which in a rename belongs to the same call. */
    struct route former;
    struct retry retry;
    struct inode *own;  /* Made for the retry. Referenced and pinned. */
    struct trail trail; /* Stays with the thread when the walk is taken. */
    /* In a walk that was taken: the part of the trail that its call rests on. */
    struct route basis;
    bool has_basis;

    struct {
        uint64_t dir, name_hash, found; /* Inode ids; `found` is 0 for a missing name. */
        bool is_dead_end;               /* No path goes on from there. */
        bool is_link;                   /* A symlink has been read since. */
        bool is_final; /* The kernel's entry has that inode, so this walk will not ask again. */
        /* What the name before this one led to, however often this one is looked up. */
        uint64_t found_before;
        int64_t at_ms;
    } last;
    unsigned starts; /* Lookups that did not continue a path. */
    bool gives_way;  /* The next path may be the system call's last try. See give_way(). */

    pid_t thread;
    GList link;
};

struct walks {
    GHashTable *by_thread;
    GQueue by_age;
};

void walks_init(struct walks *walks);
void walks_destroy(struct walks *walks);

/* Returns the thread's walk, making one if need be; or NULL for a thread without an id. */
struct walk *walk_of(struct walks *walks, pid_t thread);
/* Returns NULL if the thread has none. */
struct walk *walk_find(const struct walks *walks, pid_t thread);
/* As walk_find(), but the walk is over and the caller owns it. The thread keeps its trail. */
struct walk *walk_take(struct walks *walks, pid_t thread);

/* Calls trail_confirm() for every thread, and drops each route that was true in the same way. */
void walks_confirm(struct walks *walks, const struct cache *cache, int64_t before_ms,
                   uint64_t moved);
void walks_confirm_climbs(const struct walks *walks, int64_t before_ms, int64_t reparented_ms);

/* The functions below take a NULL walk. */

void walk_free(struct walk *walk);

/* `found` is NULL if the name is missing. */
void walk_note_lookup(struct walk *walk, const struct inode *dir, const char *name,
                      const struct inode *found);
/* Notes a lookup that was refused. After the last refusal, walk_found_elsewhere() returns 0. */
void walk_note_refusal(struct walk *walk, const struct inode *dir, const char *name, bool is_last);
void walk_note_link(struct walk *walk);

/* Sets walk->own. Takes over the caller's reference to the inode, which may be NULL. */
void walk_set_own(struct walk *walk, struct inode *owned);

/* Whether the walk's last lookup was for that name, and found nothing. */
bool walk_has_missed(const struct walk *walk, const struct inode *dir, const char *name);
/* Whether the last lookup was for that name, and gave the kernel no cause to repeat it. */
bool walk_has_found(const struct walk *walk, const struct inode *dir, const char *name);

/* The id of the inode that its last lookup of another name found, or 0. */
uint64_t walk_found_elsewhere(const struct walk *walk, const struct inode *dir, const char *name);

bool walk_ends_at(const struct walk *walk, const struct inode *inode);
bool walk_is_retry(const struct walk *walk);

/* Whether the whole walk came after a catch-up that its own system call caused. */
bool walk_is_fresh(const struct walk *walk);
