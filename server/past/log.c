/* log.c: lists the changes of a path, for `coord log`, by walking backwards. Each sight of the path
 * says since which commit it has been so, and a sight just before that commit shows what changed.
 * So a directory above the path that was renamed, replaced or closed to the caller needs no case of
 * its own. */
#include "server/past/sight.h"

enum { STEPS_A_PAGE = 256 };

static bool is_missing(const struct sight *sight)
{
    return sight->error == -ENOENT || sight->error == -ENOTDIR;
}

static bool is_change(const struct sight *before, const struct sight *after)
{
    if (before->error == 0 && after->error == 0)
        return before->version.id != after->version.id ||
               before->version.since != after->version.since;
    if (after->error == 0)
        return before->error != -EACCES;
    return before->error == 0 && is_missing(after);
}

static uint8_t kind_of(const struct sight *before, const struct sight *after, bool has_moved)
{
    const struct past_version *was = &before->version, *is = &after->version;

    if (after->error != 0)
        return has_moved ? COORD_CHANGE_MOVED_OUT : COORD_CHANGE_REMOVED;
    if (is_missing(before))
        return is->czxid == after->since ? COORD_CHANGE_CREATED : COORD_CHANGE_MOVED_IN;
    if ((before->error == 0 && was->id != is->id) || is->rewrite_zxid == after->since)
        return COORD_CHANGE_WRITTEN;
    return is->mzxid == after->since ? COORD_CHANGE_APPENDED : COORD_CHANGE_ATTRIBUTED;
}

static void put_change(struct inquiry *q, const struct sight *before, const struct sight *after,
                       struct buffer *out)
{
    struct past_place arrivals = {after->cause.parent, bytes_of_text(PAST_ARRIVALS)};
    struct coord_change change = {
        .zxid = after->since, .before = sight_stat(before), .after = sight_stat(after)};
    struct past_version ended = {0};

    if ((sight_last_ended(q, after->cause, change.zxid, &ended) && ended.until == change.zxid) ||
        (sight_last_ended(q, arrivals, change.zxid, &ended) && ended.until == change.zxid)) {
        struct reader author = reader_of(ended.author);

        coord_author_take(&author, &change.author);
        change.wall_ns = (int64_t)ended.until_ns;
    }
    change.kind = kind_of(before, after, ended.until == change.zxid && ended.flags & PAST_MOVED);
    coord_change_put(out, &change);
}

uint64_t log_put_page(struct inquiry *q, uint64_t zxid, struct buffer *changes, int *error)
{
    struct sight after = sight_of_path(q, zxid);
    bool is_barred = after.error == -EACCES;

    for (int step = 0; step < STEPS_A_PAGE; step++) {
        if (after.error == -COORD_EFORGOTTEN) {
            coord_change_put(
                changes, &(struct coord_change){.kind = COORD_CHANGE_FORGOTTEN, .zxid = zxid + 1});
            return 0;
        }
        if (after.since <= q->store->totals.oldest_zxid) {
            *error = changes->len == 0 && is_barred ? -EACCES : 0;
            return 0;
        }
        zxid = after.since - 1;

        struct sight before = sight_of_path(q, zxid);
        if (zxid >= q->store->totals.oldest_zxid && is_change(&before, &after))
            put_change(q, &before, &after, changes);
        after = before;
    }
    return zxid;
}
