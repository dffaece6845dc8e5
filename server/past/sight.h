/* sight.h: what was in a place, or at a path, at a moment. That is the oldest kept version that
 * ended later, or else the node that is there now.
 * Each look at the present brings the stream up to it, so the two never miss a version between
 * them, however the tree changes meanwhile. */
#pragma once

#include "server/past/state.h"

/* The state of one query of the history. */
struct inquiry {
    struct past_store *store;
    const struct past_present *present;
    const struct coord_past_query *query;
    struct bytes grants;
    struct buffer stream;
    struct past_run run; /* The row that was loaded last, which versions borrow from. */
};

/* What was found in a place, or at a path, at one moment. */
struct sight {
    /* 0, -ENOENT, -COORD_EFORGOTTEN, or for a path -EACCES or -ENOTDIR. */
    int error;
    struct past_version version; /* If there is no error. Borrowed until the next look. */
    struct past_place place;     /* For a path: the last place that the walk reached. */
    /* For a path: the last commit up to the moment that changed the node or a directory above it,
     * and the place that this commit changed. */
    uint64_t since;
    struct past_place cause;
};

const struct tree *inquiry_lock(struct inquiry *q);
void inquiry_unlock(struct inquiry *q);

/* The first version of the place that lasted beyond zxid. It may have begun later. */
bool sight_first_after(struct inquiry *q, struct past_place place, uint64_t zxid,
                       struct past_version *v);
/* The last version of the place that had ended by zxid. */
bool sight_last_ended(struct inquiry *q, struct past_place place, uint64_t zxid,
                      struct past_version *v);
/* Whether the directory may have had names at zxid that have left no trace. */
bool sight_has_lost_names(struct inquiry *q, uint64_t directory, uint64_t zxid);

struct sight sight_of_place(struct inquiry *q, struct past_place place, uint64_t zxid);
/* Looks at the query's path, with the permissions of the query's caller. */
struct sight sight_of_path(struct inquiry *q, uint64_t zxid);

struct coord_stat sight_stat(const struct sight *sight);
bool sight_permits(const struct inquiry *q, const struct sight *sight, int want);

/* log.c: appends a page of the path's changes, and returns the moment of the next page, or 0. */
uint64_t log_put_page(struct inquiry *q, uint64_t zxid, struct buffer *changes, int *error);
