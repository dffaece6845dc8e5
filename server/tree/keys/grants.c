/* grants.c: encodes a key's grants, and finds what they allow at a path. */
#include "server/tree/keys/grants.h"

#include "lib/base.h"
#include "lib/codec/varint.h"
#include "server/tree/path.h"

void key_grant_put(struct buffer *grants, struct key_grant grant)
{
    buffer_u8(grants, (uint8_t)grant.level);
    buffer_counted(grants, grant.path);
}

bool key_grant_take(struct reader *grants, struct key_grant *grant)
{
    if (!reader_has_more(grants))
        return false;
    grant->level = reader_u8(grants);
    grant->path = reader_counted(grants);
    return !grants->failed;
}

struct bytes key_every_right(void)
{
    static const uint8_t grants[] = {KEY_WRITE, 1, '/'};
    return bytes_of(grants, sizeof grants);
}

bool key_path_is_valid(struct bytes path)
{
    struct bytes name;
    int depth = 0;

    if (path.len == 0 || path.len > COORD_PATH_BYTES_MAX || path.at[0] != '/')
        return false;
    for (struct path_walk walk = path_walk_of_absolute(path); path_walk_next(&walk, &name);)
        if (coord_name_check(name) != 0 || ++depth > COORD_PATH_DEPTH_MAX)
            return false;
    return true;
}

static bool names_path(struct reader grants, struct bytes path)
{
    for (struct key_grant grant; key_grant_take(&grants, &grant);)
        if (bytes_equal(grant.path, path))
            return true;
    return false;
}

bool key_grants_are_valid(struct bytes grants)
{
    struct reader r = reader_of(grants);
    int count = 0;

    for (struct key_grant grant; key_grant_take(&r, &grant);)
        if (++count > KEY_GRANTS_MAX || (grant.level != KEY_READ && grant.level != KEY_WRITE) ||
            !key_path_is_valid(grant.path) || names_path(r, grant.path))
            return false;
    return !r.failed;
}

static bool is_within(struct bytes path, struct bytes top)
{
    bool ends_at_a_name = path.len == top.len || (path.len > top.len && path.at[top.len] == '/');
    return top.len == 1 || (ends_at_a_name && memcmp(path.at, top.at, top.len) == 0);
}

enum key_level key_grants_level(struct bytes grants, struct bytes path)
{
    struct key_grant innermost = {.level = path.len == 1 ? KEY_WAY : KEY_HIDDEN};
    struct reader r = reader_of(grants);

    for (struct key_grant grant; key_grant_take(&r, &grant);) {
        if (grant.path.len > innermost.path.len && is_within(path, grant.path))
            innermost = grant;
        else if (innermost.level == KEY_HIDDEN && is_within(grant.path, path))
            innermost.level = KEY_WAY;
    }
    return innermost.level;
}

bool key_grants_write_all_below(struct bytes grants, struct bytes path)
{
    struct reader r = reader_of(grants);

    for (struct key_grant grant; key_grant_take(&r, &grant);)
        if (grant.level != KEY_WRITE && is_within(grant.path, path))
            return false;
    return true;
}

static bool sorts_before(struct bytes a, struct bytes b)
{
    int order = a.len > 0 && b.len > 0 ? memcmp(a.at, b.at, MIN(a.len, b.len)) : 0;
    return order < 0 || (order == 0 && a.len < b.len);
}

struct bytes key_grants_next_name(struct bytes grants, struct bytes path, struct bytes after)
{
    size_t skipped = path.len == 1 ? 0 : path.len;
    struct reader r = reader_of(grants);
    struct bytes next = {0};

    for (struct key_grant grant; key_grant_take(&r, &grant);) {
        if (grant.path.len <= path.len || !is_within(grant.path, path))
            continue;
        struct path_walk walk =
            path_walk_of_absolute(bytes_of(grant.path.at + skipped, grant.path.len - skipped));
        struct bytes name;

        if (path_walk_next(&walk, &name) && sorts_before(after, name) &&
            (next.len == 0 || sorts_before(name, next)))
            next = name;
    }
    return next;
}
