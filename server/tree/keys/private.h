/* private.h: what the files of this folder share, and what the rest of the tree calls. */
#pragma once

#include "server/tree/ops/ops.h"

/* keys.c */

bool key_record_is_sound(const struct tree *t, const struct host_key_record *key);
/* Applies a TREE_SET_KEY. */
int key_put(struct tree *t, const struct tree_entry *entry);
/* A session that may not go on has the rights of a revoked key. */
struct key_rights key_rights_of_session(const struct tree *t, const struct session_record *session);

/* sight.c */

/* The absolute path of `path` below node `at`, or nothing if that node is missing or hidden. It
 * lasts until the next call to this folder that takes a node or its id. */
struct bytes key_spell_path(const struct tree *t, const struct key_rights *rights, uint64_t at,
                            struct bytes path);
/* By the grants, and by the modes of the directories on the way. Never KEY_STAT. */
enum key_level key_reach(const struct tree *t, const struct key_rights *rights, struct bytes path);
bool key_user_may(const struct key_rights *rights, const struct node_record *node, int want);

/* ops.c */

enum { KEY_OP_DONE = 1 };

/* Returns 0 if the operation is to run, KEY_OP_DONE if it has succeeded already, or an error. */
int key_check_op(struct op_context *c);
/* Removes what the session has where its key may no longer have it, but for the locks that it
 * holds. Returns whether there are any such. */
bool key_trim_session(struct tree *t, const struct session_record *session);
