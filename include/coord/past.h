/* past.h: questions about the tree as it was. docs/history.md says what is kept.
 * The numbers of kinds are sent: never change one. */
#pragma once

#include <coord/txn.h>

#define COORD_NAME_AT "@at"
#define COORD_NAME_NOW "now"

enum {
    COORD_PAST_QUERY_BYTES_MAX = 8192, /* Encoded. */
    COORD_EFORGOTTEN = ENODATA,        /* The moment, or that value, is no longer kept. */
    COORD_EFUTURE = ERANGE,            /* The moment has not come yet. */
    COORD_ENOHISTORY = EOPNOTSUPP,
};

enum coord_moment_kind {
    COORD_AT_ZXID,
    COORD_AT_TIME, /* Nanoseconds since 1970. */
    COORD_AT_AGO,  /* Nanoseconds before now, on the server's clock. */
};

struct coord_moment {
    uint8_t kind;
    uint64_t value; /* At most INT64_MAX. */
};

/* Reads COORD_NAME_NOW, a zxid, a duration with its unit, or an ISO 8601 time, which is local
 * unless it names a zone. */
bool coord_moment_parse(const char *text, struct coord_moment *moment);

/* Each kind says what its coord_answer has. `zxid` is that of the moment, except for LOG. */
enum coord_past_kind {
    COORD_PAST_MOMENT, /* Nothing else. */
    COORD_PAST_STAT,   /* The node without data. `text` is its path below the tree's root. */
    COORD_PAST_READ,   /* The node with its data. */
    /* A page of children, which may be empty, each with its name, id, kind and mzxid. `text` is the
     * next cursor, or empty at the end. A child whose state is forgotten has only its name. */
    COORD_PAST_LIST,
    /* As LIST, but only names: all that the directory had at the moment or before it. */
    COORD_PAST_NAMES,
    /* `text` is a page of the path's changes, from the moment backwards, for coord_change_take().
     * `zxid` is the moment to ask for next, or 0 at the end. */
    COORD_PAST_LOG,
    /* As LIST, but a small file that the caller may read comes as from READ. */
    COORD_PAST_READ_CHILDREN,
    COORD_PAST_KINDS,
};

/* `path` below node `at` is turned into a path from the root as the tree is now, and the query is
 * about whatever had that path at the moment. The caller is judged by the owners and modes of that
 * moment, from the root down. */
struct coord_past_query {
    uint8_t kind;
    uint64_t at;
    struct bytes path;
    struct coord_moment moment;
    struct bytes cursor;
    uint32_t uid, group_count;
    uint32_t groups[COORD_GROUPS_MAX];
};

void coord_past_query_encode(struct buffer *out, const struct coord_past_query *query);
/* The query borrows from the input. Returns 0 or -EBADMSG. */
int coord_past_query_decode(struct bytes input, struct coord_past_query *query);

/* Who made a commit. All zeroes if that is not known. */
struct coord_author {
    bool has_uid; /* ZooKeeper's clients have none. */
    uint32_t uid;
    struct bytes host, key;
};

void coord_author_put(struct buffer *out, const struct coord_author *author);
void coord_author_take(struct reader *r, struct coord_author *author);

enum coord_change_kind {
    COORD_CHANGE_CREATED,
    COORD_CHANGE_WRITTEN, /* Or replaced by another node. */
    COORD_CHANGE_APPENDED,
    COORD_CHANGE_ATTRIBUTED,
    COORD_CHANGE_REMOVED,
    COORD_CHANGE_MOVED_IN, /* By itself, or with a directory above it. */
    COORD_CHANGE_MOVED_OUT,
    COORD_CHANGE_FORGOTTEN, /* Ends a log: what came before `zxid` is no longer kept. */
};

struct coord_change {
    uint8_t kind;
    uint64_t zxid;
    int64_t wall_ns; /* 0 if the time and the author are no longer kept. */
    struct coord_author author;
    struct coord_stat before, after; /* Zeroes where there is no node, or none is known. */
};

void coord_change_put(struct buffer *out, const struct coord_change *change);
/* Takes the next change, which borrows from the input. False at the end, or if r->failed. */
bool coord_change_take(struct reader *r, struct coord_change *change);
