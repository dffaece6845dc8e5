/* view.h: the tree as clients of the ZooKeeper port may see and change it.
 *   Z1  They reach only the subtree of TREE_ZK_ROOT, and follow no symlink.
 *   Z2  A node that has an ACL is governed by it. To any other node they are "other" under its
 *       mode, and they need what a mount would need on the way to it, or to remove it.
 *   Z3  Nothing is reached through a directory without an ACL that "other" may not search, and no
 *       name is learned from one that "other" may not read.
 *
 * A COORD_CALLER_ZK transaction has CHECK, CREATE, SET, REMOVE and SET_ACL, with paths below the
 * subtree's root and no `at`. It fails in ZooKeeper's order, with -ENOTDIR for an ephemeral parent.
 * In its results mtime_ns is when the data was written. If a new name is longer than
 * COORD_NAME_BYTES_MAX, the result's name is only its sequence number, or empty. */
#pragma once

#include "server/tree/tree.h"
#include "server/tree/zk/acl.h"
#include "server/tree/zk/names.h"

/* The port makes up this child of the root, so no node may have its name. */
#define ZK_SYSTEM_NAME "zookeeper"

enum { ZK_PATH_BYTES_MAX = COORD_DATA_BYTES_MAX + (64 << 10) }; /* What fits in a request. */

/* Beside enum coord_op_flag, and stored like it. */
enum zk_op_flag {
    ZK_OP_NULL_DATA = 1 << 29,
    ZK_OP_REFUSED = 1 << 30, /* The port rejected the request: fail with `refusal_errno`. */
    ZK_OP_FLAGS = COORD_OP_FLAGS | ZK_OP_NULL_DATA | ZK_OP_REFUSED,
};

/* The id of the subtree's root, or 0 until it is set. */
uint64_t zk_view_root(const struct tree *t);

/* Whether only a client's long name may give a new node this name (names.h, N2). */
bool zk_view_reserves(const struct tree *t, const struct node_record *parent, struct bytes name);

/* Finds a child by the name that clients know; or NULL. */
const struct znode *zk_child(const struct tree *t, uint64_t parent, struct bytes name);

/* Checks no permission. Returns 0 or -ENOENT. */
int zk_view_resolve(const struct tree *t, struct bytes path, struct node_record *node);

/* Appends the path as mounts spell it, and keys' grants with them. It need not exist. */
void zk_view_spell(const struct tree *t, struct bytes path, struct buffer *out);

/* As zk_view_resolve(), but checks Z3 on the way, and that one of `perms` is granted unless that is
 * 0. Returns 0, -ENOENT or -EACCES. */
int zk_view_find(const struct tree *t, struct bytes path, struct bytes identities, uint32_t perms,
                 struct node_record *node);

/* Whether the node is reached and, unless `perms` is 0, any of them is granted. It may have been
 * removed, but not its parent. */
bool zk_view_allows(const struct tree *t, const struct node_record *node, struct bytes identities,
                    uint32_t perms);

/* Whether Z3 lets its path be learned from the directory that is `levels` above it. */
bool zk_view_is_listed(const struct tree *t, const struct node_record *node, int levels);

/* Appends the path by which clients know a node of the subtree. */
void zk_view_path(const struct tree *t, const struct node_record *node, struct buffer *out);

/* What the mode of a node without an ACL grants. */
uint32_t zk_view_perms_of_mode(const struct node_record *node);

/* Counts the node's descendants, except those in a directory without an ACL that may not be
 * read. */
uint64_t zk_view_count_below(const struct tree *t, const struct node_record *node,
                             struct bytes identities);
