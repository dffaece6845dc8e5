/* trail.h: the directories and symlinks that a thread has lately looked up. The cache that answered
 * may trail, so each such hop (route.h) may be false: another host had changed the name already.
 * `rm -r DIR` and `cp FILE DIR/` open DIR from the cache, and then work from that descriptor. The
 * route of such a change does not lead through DIR's name, but the trail does. If the hop
 * proves false, the change fails with ESTALE (calls/path.c). */
#pragma once

#include "fs/mount/inodes/file.h"
#include "fs/mount/inodes/route.h"

struct trail {
    struct route hops;
    /* The directory that a false hop led to, until the thread finds it by a true one; or 0. */
    uint64_t wrong_dir;
    /* When the thread last had the mount catch up, as `coord` does when it starts; or 0. What it
     * finds next is as fresh as its command, and leaves no trail. */
    int64_t synced_ms;
    /* The span of the lookups that may have followed a false "..", or 0. See calls/climb.h. */
    int64_t first_ms, last_ms;
};

/* The nodes that a change acts on, or in. Either may be NULL. */
struct subjects {
    const struct node *nodes[2];
};

bool trail_is_empty(const struct trail *trail);

void trail_note_sync(struct trail *trail, int64_t now_ms);
void trail_note_lookup(struct trail *trail, int64_t now_ms);
void trail_note_found(struct trail *trail, const struct file *found);
/* The symlinks that were found last have led to no directory. */
void trail_drop_loose_links(struct trail *trail);

/* Drops the hops that were found before that time and have not fallen. Those were true, because the
 * cache has all that was committed by then. Also drops any to `moved`, a node that this host
 * has just renamed or removed, or 0. */
void trail_confirm(struct trail *trail, const struct cache *cache, int64_t before_ms,
                   uint64_t moved);

/* No ".." was false before that time, unless a directory's move was replayed as late as
 * `reparented_ms`. */
void trail_confirm_climbs(struct trail *trail, int64_t before_ms, int64_t reparented_ms);
/* The thread has made a change, and all that it rested on was true. */
void trail_clear(struct trail *trail);

/* Adds to `basis` the hops that led towards the subjects. */
void trail_find_basis(const struct trail *trail, struct subjects subjects, struct route *basis);

/* The cache has caught up. If a hop of the basis has fallen, notes where it led. */
void trail_judge(struct trail *trail, const struct route *basis, const struct cache *cache);

/* Whether a subject is at or below the trail's wrong_dir. */
bool trail_misleads(const struct trail *trail, struct subjects subjects);
/* A false ".." may have led to that directory. */
void trail_blame(struct trail *trail, uint64_t dir);

/* Whether the cache shows that the thread may have come to that directory by a false hop. */
bool trail_doubts(const struct trail *trail, const struct node *dir, const struct cache *cache);
/* The thread is where it means to be. Forgets wrong_dir, and the hops that have fallen. */
void trail_forgive(struct trail *trail, const struct cache *cache);
