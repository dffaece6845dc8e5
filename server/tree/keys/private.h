/* private.h: what the files of this folder share, and what the rest of the tree calls. */
#pragma once

#include "server/tree/keys/keys.h"
#include "server/tree/path.h"
#include "server/tree/rows/state.h"

/* keys.c */

bool key_record_is_sound(const struct tree *t, const struct host_key_record *key);
bool key_name_is_valid(struct bytes name);
/* The key whose name has the same hash, which may be another name; or NULL. */
const struct host_key_record *key_by_hash(const struct tree *t, struct bytes name);
struct key_id key_of_session(const struct session_record *session);
/* A session that may not go on has the rights of a revoked key. */
struct key_rights key_rights_of_session(const struct tree *t, const struct session_record *session);

/* sight.c */

/* The absolute path of `path` below node `at`, or nothing if that node is missing or hidden. It
 * lasts until the next call to this folder that takes a node or its id. */
struct bytes key_spell_path(const struct tree *t, const struct key_rights *rights, uint64_t at,
                            struct bytes path);
/* The level at a path, by the grants and by the modes of the directories above it. Never
 * KEY_STAT. */
enum key_level key_reach(const struct tree *t, const struct key_rights *rights, struct bytes path);
/* Whether the node's mode lets a bound key's user do `want`. True for a key that is not bound. */
bool key_user_may(const struct key_rights *rights, const struct node_record *node, int want);

enum key_level needed_to_lock(bool shared);
