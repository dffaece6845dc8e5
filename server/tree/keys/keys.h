/* keys.h: what each host's key may see and change. docs/keys.md has the rules as users meet them.
 *   K1  A session belongs to one key, and its transactions are judged by that key's rights as they
 *       apply. So none that is ordered after a revocation takes effect.
 *   K2  What a key may not see is as if it were not there, by whichever path or id it is asked for.
 *   K3  A lock never passes on because of a key: its holder's session must first run out.
 *
 *   grants.c           what grants allow at a path
 *   keys.c             finds the rights of a key or a session
 *   sight.c            masks reads and events
 *   ops/key_checks.c   checks the operations of a transaction
 *   ops/set_key.c      issues, changes and revokes keys */
#pragma once

#include "server/tree/keys/grants.h"
#include "server/tree/tree.h"

enum { TREE_KEYS_MAX = 100000 };

/* Borrowed until the next tree_apply(). */
struct key_rights {
    /* 0 if the key is good, -EKEYREVOKED, or -ENOKEY if this cluster did not issue it. A key that
     * is not good is limited, and has no grants. */
    int error;
    bool is_limited; /* If not, it may do whatever a client can, and has no need of checks. */
    bool is_bound;   /* The key acts as uid and gid below, whichever user its host claims. */
    uint32_t uid, gid;
    struct bytes grants;
    uint64_t zxid; /* When these rights last changed, or 0. */
};

/* keys.c */

/* A certificate from an operator's own authority counts as the shared key until its name has
 * grants of its own. The shared key has every right until it is given others. */
struct key_rights key_rights_of(const struct tree *t, struct key_id key);
/* ZooKeeper's clients are no user: ACLs judge them instead. */
static inline struct key_rights key_rights_for_zk(struct key_rights rights)
{
    rights.is_bound = false;
    return rights;
}

/* Whether a change to the record of that name bears on the key. */
bool key_depends_on(const struct tree *t, struct key_id key, struct bytes name);
bool key_reads_all(const struct key_rights *rights);

/* Whether the key may use the session, given that it knows the session's secret. */
bool key_may_use_session(const struct tree *t, struct key_id key,
                         const struct session_record *session);

/* Both return NULL if there is no such key. tree_next_key() iterates by serial: start with 0. */
const struct host_key_record *tree_key(const struct tree *t, struct bytes name);
const struct host_key_record *tree_next_key(const struct tree *t, uint64_t after);

static inline bool key_is_revoked(const struct host_key_record *key)
{
    return key->revoked_zxid > key->lineage;
}

/* sight.c */

/* The level at a path, by the grants alone. The path need not exist. */
enum key_level key_level_of_path(const struct key_rights *rights, struct bytes path);
/* The node may have been removed, but not its parent. */
enum key_level key_level_of_node(const struct tree *t, const struct key_rights *rights,
                                 const struct node_record *node);

/* Removes from the record what the key may not know, and returns the node's level. The data of a
 * KEY_STAT node stays in the record, so send it only through key_entry_of(), which leaves it
 * out. */
enum key_level key_mask_node(const struct tree *t, const struct key_rights *rights,
                             struct node_record *node);
struct coord_entry key_entry_of(const struct node_record *masked, enum key_level level,
                                bool with_data);

/* tree_resolve() as the key sees the tree. The node is masked, and *level is not KEY_HIDDEN. */
int key_resolve(const struct tree *t, const struct key_rights *rights, uint64_t at,
                struct bytes path, struct node_record *node, enum key_level *level);
/* The level of `path` below node `at`, by the grants and the directories on the way. */
enum key_level key_level_below(const struct tree *t, const struct key_rights *rights, uint64_t at,
                               struct bytes path);

/* tree_next_child() as the key sees a directory of that level. Returns the level of the child,
 * which is masked, or KEY_HIDDEN at the end. */
enum key_level key_next_child(const struct tree *t, const struct key_rights *rights,
                              uint64_t directory, enum key_level level, struct bytes after,
                              struct node_record *child);

/* Whether the session would have been shown the same of the node at that zxid, had neither the node
 * nor its children changed. */
bool key_sees_as_before(const struct tree *t, const struct key_rights *rights, uint64_t session,
                        const struct node_record *node, uint64_t zxid);

/* What to tell a subscriber about one event. */
enum key_news {
    KEY_NEWS_NONE,
    KEY_NEWS_EVENT,
    /* Send the event only if one about a child of its node was just sent. On its own it would
     * betray a hidden child. */
    KEY_NEWS_SEQUEL,
    KEY_NEWS_ALL_ANEW, /* No event can tell it. The client must read again all that it follows. */
};

/* What a subscriber may hear of an event that the change causes. It masks the event. */
enum key_news key_mask_event(const struct tree *t, const struct key_rights *rights,
                             const struct tree_change *change, struct coord_event *event);

/* ops/key_checks.c */

/* Whether the key may change the data at `path` below node `at`, or else make a file there.
 * Returns 0, -ENOENT or -EACCES. */
int key_check_write(const struct tree *t, const struct key_rights *rights, uint64_t at,
                    struct bytes path);
