/* cluster.h: the mount's standing with the cluster: its session, the mirror, and whether the mirror
 * is recent enough to be served. Every part of the logic is built on one of these. */
#pragma once

#include "fs/mount/base/agenda.h"
#include "fs/mount/base/host.h"
#include "fs/mount/cache/mirror.h"
#include "lib/base.h"

struct cluster {
    struct host *host;
    struct agenda agenda;
    struct coord_session *session;
    struct mirror mirror;
    int64_t fresh_until_ms;   /* The end of the last lease under which the mirror was in step. */
    int64_t awaited_until_ms; /* After a crash, calls wait this long for the first connection. */
    bool is_stopped;          /* The mount is ending, and waits for nothing any more. */
    bool is_revoked; /* The host's key was revoked, and the mirror has not been in step since. */
    /* Woken when the servers or the guard have said something. For those who wait for the mirror,
     * for a connection or for the guard. */
    struct waitlist news;
};

static inline int64_t cluster_now_ms(const struct cluster *c)
{
    return c->host->now_ms(c->host);
}

static inline const struct coord_status *cluster_status(const struct cluster *c)
{
    return coord_session_status(c->session);
}

/* Whether the mirror may be a session timeout old. */
static inline bool cluster_is_disconnected(const struct cluster *c)
{
    return cluster_now_ms(c) >= c->fresh_until_ms;
}

/* False while some server has yet to be upgraded. */
static inline bool cluster_has_newest_rules(const struct cluster *c)
{
    return cluster_status(c)->rules >= COORD_RULES_NEWEST;
}

static inline struct coord_call *cluster_submit(struct cluster *c, const struct coord_op *op,
                                                coord_on_result *handler, void *context)
{
    struct coord_txn txn = {.op_count = 1, .ops = op};

    return coord_session_submit(c->session, &txn, handler, context);
}
