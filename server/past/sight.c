/* sight.c: finds what was in a place, or at a path, at a past moment. */
#include "server/past/sight.h"

#include "server/tree/path.h"
#include "server/tree/tree.h"

#include <unistd.h>

const struct tree *inquiry_lock(struct inquiry *q)
{
    return q->present->lock(q->present->context);
}

void inquiry_unlock(struct inquiry *q)
{
    q->present->unlock(q->present->context, &q->stream);
    feed_take(q->store, &q->stream);
}

static bool find_present(struct inquiry *q, struct past_place place, struct past_version *v)
{
    struct node_record node;
    uint64_t at = place.parent ? place.parent : COORD_ROOT_ID;
    bool found = tree_resolve(inquiry_lock(q), at, place.name, &node) == 0 && node.owner == 0;

    if (found)
        past_version_of(&node, v);
    inquiry_unlock(q);
    return found;
}

static bool load_run(struct inquiry *q, enum past_statement statement, struct past_place place,
                     uint64_t zxid)
{
    struct past_store *s = q->store;

    if (runs_is_open(s, place))
        feed_write(s);
    g_autoptr(GArray) rows = runs_select(s, past_sql_at(s, statement, place, zxid));
    if (rows->len > 0)
        runs_load(s, g_array_index(rows, uint64_t, 0), &q->run);
    return rows->len > 0 && q->run.versions->len > 0;
}

static unsigned count_ended(const struct past_run *run, uint64_t zxid)
{
    unsigned count = 0;

    while (count < run->versions->len && past_run_at(run, count)->until <= zxid)
        count++;
    return count;
}

static bool find_stored(struct inquiry *q, struct past_place place, uint64_t zxid,
                        struct past_version *v)
{
    if (!load_run(q, SQL_RUN_AFTER, place, zxid))
        return false;
    unsigned ended = count_ended(&q->run, zxid);
    if (ended < q->run.versions->len)
        *v = *past_run_at(&q->run, ended);
    return ended < q->run.versions->len;
}

bool sight_first_after(struct inquiry *q, struct past_place place, uint64_t zxid,
                       struct past_version *v)
{
    bool is_present = find_present(q, place, v);

    return (is_present && v->since <= zxid) || find_stored(q, place, zxid, v) || is_present;
}

bool sight_last_ended(struct inquiry *q, struct past_place place, uint64_t zxid,
                      struct past_version *v)
{
    unsigned ended = load_run(q, SQL_RUN_AFTER, place, zxid) ? count_ended(&q->run, zxid) : 0;

    if (ended == 0 && load_run(q, SQL_RUN_THROUGH, place, zxid))
        ended = q->run.versions->len;
    if (ended > 0)
        *v = *past_run_at(&q->run, ended - 1);
    return ended > 0;
}

bool sight_has_lost_names(struct inquiry *q, uint64_t directory, uint64_t zxid)
{
    struct past_place lost = {directory, bytes_of_text(PAST_LOST_NAMES)};
    struct past_version span;

    return find_stored(q, lost, zxid, &span) && span.since <= zxid;
}

struct sight sight_of_place(struct inquiry *q, struct past_place place, uint64_t zxid)
{
    struct sight sight = {.place = place};

    if (sight_first_after(q, place, zxid, &sight.version) && sight.version.since <= zxid)
        sight.error = sight.version.flags & PAST_FORGOTTEN ? -COORD_EFORGOTTEN : 0;
    else
        sight.error = sight_has_lost_names(q, place.parent, zxid) ? -COORD_EFORGOTTEN : -ENOENT;
    return sight;
}

/* The zxid since which the place has been as the sight shows it. */
static uint64_t beginning_of(struct inquiry *q, const struct sight *sight, uint64_t zxid)
{
    struct past_place lost = {sight->place.parent, bytes_of_text(PAST_LOST_NAMES)};
    struct past_version last = {0}, last_lost = {0};

    if (sight->error != -ENOENT)
        return sight->error == 0 ? sight->version.since : 0;
    sight_last_ended(q, sight->place, zxid, &last);
    sight_last_ended(q, lost, zxid, &last_lost);
    return MAX(last.until, last_lost.until);
}

struct sight sight_of_path(struct inquiry *q, uint64_t zxid)
{
    struct path_walk walk = path_walk_of(q->query->path);
    struct sight sight = {0};

    for (struct past_place place = {0};; place.parent = sight.version.id) {
        struct sight above = sight;

        sight = sight_of_place(q, place, zxid);
        uint64_t began = beginning_of(q, &sight, zxid);
        sight.since = MAX(began, above.since);
        sight.cause = began >= above.since ? place : above.cause;
        if (sight.error != 0 || !path_walk_next(&walk, &place.name))
            return sight;
        if (sight.version.kind != COORD_DIRECTORY)
            sight.error = -ENOTDIR;
        else if (!sight_permits(q, &sight, X_OK))
            sight.error = -EACCES;
        if (sight.error != 0)
            return sight;
    }
}

struct coord_stat sight_stat(const struct sight *sight)
{
    const struct past_version *v = &sight->version;

    if (sight->error != 0)
        return (struct coord_stat){0};
    return (struct coord_stat){.id = v->id,
                               .parent = sight->place.parent,
                               .czxid = v->czxid,
                               .mzxid = v->mzxid,
                               .pzxid = v->czxid,
                               .rewrite_zxid = v->rewrite_zxid,
                               .birth_ns = (int64_t)v->birth_ns,
                               .atime_ns = (int64_t)v->atime_ns,
                               .mtime_ns = (int64_t)v->mtime_ns,
                               .ctime_ns = (int64_t)v->ctime_ns,
                               .version = (uint32_t)v->version,
                               .size = (uint32_t)v->size,
                               .uid = (uint32_t)v->uid,
                               .gid = (uint32_t)v->gid,
                               .mode = (uint32_t)v->mode,
                               .kind = (uint8_t)v->kind,
                               .life = (uint8_t)v->life,
                               .ttl_ms = v->ttl_ms,
                               .in_zk_subtree = v->node_flags & NODE_IN_ZK};
}

bool sight_permits(const struct inquiry *q, const struct sight *sight, int want)
{
    struct coord_stat stat = sight_stat(sight);

    return coord_stat_permits(&stat, q->query->uid, q->query->groups, q->query->group_count, want);
}
