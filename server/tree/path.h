/* path.h: taking apart a path, which is names joined by slashes. */
#pragma once

#include <coord/bytes.h>

struct path_walk {
    struct bytes rest;
    bool done;
};

static inline struct path_walk path_walk_of(struct bytes path)
{
    return (struct path_walk){path, path.len == 0};
}

/* The path begins with a slash. */
static inline struct path_walk path_walk_of_absolute(struct bytes path)
{
    return path_walk_of(bytes_of(path.at + 1, path.len - 1));
}

/* Gives the names in turn, empty ones too. */
static inline bool path_walk_next(struct path_walk *walk, struct bytes *name)
{
    if (walk->done)
        return false;
    const uint8_t *slash = memchr(walk->rest.at, '/', walk->rest.len);
    *name = slash ? bytes_of(walk->rest.at, (size_t)(slash - walk->rest.at)) : walk->rest;
    walk->done = !slash;
    if (slash)
        walk->rest = bytes_of(slash + 1, walk->rest.len - name->len - 1);
    return true;
}

/* Returns the last name, and leaves the rest in *path. */
static inline struct bytes path_pop(struct bytes *path)
{
    struct bytes whole = *path;
    const uint8_t *slash = whole.len > 0 ? memrchr(whole.at, '/', whole.len) : NULL;

    path->len = slash ? (size_t)(slash - whole.at) : 0;
    return slash ? bytes_of(slash + 1, whole.len - path->len - 1) : whole;
}
