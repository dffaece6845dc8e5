/* mirror.h: keeps the cache in step with the cluster, through a session. No I/O, no clock.
 *   M1  Between the session's handlers the cache shows one moment of the commit order.
 *   M2  That moment never goes back. On a new connection all that the cache has is read again,
 *       set aside, and applied as one batch; only then do the session's results flow again.
 * The owner passes on the session's `connected`, `disconnected` and `event`. */
#pragma once

#include "fs/mount/cache/cache.h"

#include <coord/session.h>

struct mirror {
    struct cache cache;
    struct coord_session *session;
    void (*changed)(void *context, const struct change *change);
    void *context;

    enum { MIRROR_DISCONNECTED, MIRROR_CATCHING_UP, MIRROR_IN_STEP } state;
    uint64_t in_step_zxid; /* The zxid at which the last connection that was in step ended. */
    unsigned queries;      /* How many queries are unanswered. */
    GPtrArray *set_aside;  /* Updates, while catching up. */

    /* The path of the subtree that the cache mirrors. Empty for the whole tree. */
    struct bytes root_path;
    /* The query for the node at root_path, while it is unanswered. */
    struct coord_call *root_query;
    bool lacks_root; /* There is no directory at root_path, so the root is empty. */
};

/* The mirror follows the root for good. */
void mirror_init(struct mirror *m, struct coord_session *session,
                 void (*changed)(void *context, const struct change *change), void *context);
/* Call before the first connection. The root is then whichever directory has that absolute path,
 * which is borrowed. The mirror hears at once if that directory goes, and else when it checks. */
void mirror_confine(struct mirror *m, const char *path);
void mirror_check_root(struct mirror *m);
/* Whether the last check has been answered, and the cache has the directory that it found. */
bool mirror_knows_root(const struct mirror *m);

static inline bool mirror_is_confined(const struct mirror *m)
{
    return m->root_path.len > 0;
}

/* While disconnected: empties the cache, as if all in it had been removed. */
void mirror_forget(struct mirror *m);

/* Call before the session is freed, with every node released. */
void mirror_destroy(struct mirror *m);

void mirror_connected(struct mirror *m);
void mirror_disconnected(struct mirror *m);
void mirror_event(struct mirror *m, const struct coord_event *event);

/* mirror_list() and mirror_fetch() follow a node for as long as it stays in use; the caller has a
 * reference to it. They return 0 if the cache has its children, or its value; -EAGAIN if the caller
 * should ask again after the session has next settled; -ENOENT if it was removed first; or the
 * server's refusal. */
int mirror_list(struct mirror *m, struct node *dir);
int mirror_fetch(struct mirror *m, struct node *node);

/* Has every later value of the node sent here, however large, for as long as it stays in use. */
void mirror_follow(struct mirror *m, struct node *node);
