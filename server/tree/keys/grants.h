/* grants.h: a key's subtrees, and what they allow at a path. Nothing here looks at a tree.
 *   G1  The innermost grant that covers a path decides, so `--rw /web --ro /web/frozen` works.
 *   G2  A path above a grant, and in none, is a way: it shows only what leads to grants.
 * Paths are absolute, with single slashes and none at the end. */
#pragma once

#include <coord/node.h>

enum { KEY_GRANTS_MAX = 64 };

/* What a key may do at a path. KEY_READ and KEY_WRITE are stored: never change their numbers. */
enum key_level {
    KEY_HIDDEN, /* As if nothing were there. */
    KEY_WAY,    /* See G2. */
    KEY_STAT,   /* Granted, but its mode keeps its content from the key's user. */
    KEY_READ,
    KEY_WRITE,
};

struct key_grant {
    enum key_level level; /* KEY_READ or KEY_WRITE. */
    struct bytes path;
};

/* Grants are stored end to end. */
void key_grant_put(struct buffer *grants, struct key_grant grant);
/* The grant borrows from the reader. False at the end, or if it has failed. */
bool key_grant_take(struct reader *grants, struct key_grant *grant);

/* A single grant, to write the root. */
struct bytes key_every_right(void);

/* Whether a node could have the path. */
bool key_path_is_valid(struct bytes path);
/* Whether the grants decode, are few enough, and have valid paths that all differ. */
bool key_grants_are_valid(struct bytes grants);

/* The level that the grants give at the path. Never KEY_STAT, which depends on a node's mode. */
enum key_level key_grants_level(struct bytes grants, struct bytes path);
/* Whether no grant at the path or below it is read-only. */
bool key_grants_write_all_below(struct bytes grants, struct bytes path);
/* The first name after `after`, in byte order, that leads from the path to a grant; or nothing. */
struct bytes key_grants_next_name(struct bytes grants, struct bytes path, struct bytes after);
