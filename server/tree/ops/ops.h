/* ops.h: what the files that carry out a transaction's operations share. An operation that fails
 * may leave changes in the journal: its transaction undoes them. */
#pragma once

#include "server/tree/keys/keys.h"
#include "server/tree/ops/edit.h"
#include "server/tree/path.h"

struct op_context {
    struct tree *t;
    const struct coord_caller *caller;
    uint64_t session, client;
    const struct coord_op *op;
    uint64_t subject;                /* The node whose stat the result gives. */
    struct coord_op_result result;   /* The operation fills in only the union. */
    const struct key_rights *rights; /* What the session's key may do. */
    /* The mount's kernel has checked the call, but the key is bound to a user and is checked again.
     * As on NFS, what an open descriptor may do is then allowed too. */
    bool was_vouched;
};

static inline bool op_is_admitted(const struct coord_op *op)
{
    return op->flags & COORD_ADMITTED &&
           (op->kind == COORD_OP_SET ||
            (op->kind == COORD_OP_CREATE && op->node_kind == COORD_FILE));
}

/* lookup.c */

/* A name in a directory, which may be free. */
struct place {
    struct node_record parent; /* Its id is 0 if the node is the root. */
    struct bytes name;
    bool taken; /* A node has the name, and is in `node`. */
    struct node_record node;
};

/* Fills in the place's parent and name, without looking for a node there. */
int path_find_parent(const struct op_context *c, uint64_t at, struct bytes path, struct place *p);
/* Fills in the whole place. An empty path stands for the place of node `at`. */
int path_find_place(const struct op_context *c, uint64_t at, struct bytes path, struct place *p);
/* Finds the operation's subject, and checks its conditions. */
int path_find_subject(struct op_context *c, struct node_record *node);
int check_conditions(const struct op_context *c, const struct node_record *node);
/* Whether a new node may have this name in this directory. */
int check_new_name(const struct tree *t, const struct node_record *parent, struct bytes name);
/* As check_new_name(), for a node that may be as deep as depth_max. */
int check_new_name_within(const struct tree *t, const struct node_record *parent, struct bytes name,
                          int depth_max);

enum { SEQUENTIAL_NAME_BYTES_MAX = COORD_NAME_BYTES_MAX + 24 };

/* Writes the prefix and the number into `storage`. A prefix that is too long gives a name that is
 * too long, for the caller's check to refuse. */
struct bytes sequential_name(uint8_t storage[SEQUENTIAL_NAME_BYTES_MAX], struct bytes prefix,
                             uint64_t number);

/* permissions.c */

/* Whether the server must check permissions, because no mount's kernel has. */
static inline bool must_check(const struct op_context *c)
{
    return c->caller->kind == COORD_CALLER_USER;
}

bool caller_may(const struct coord_caller *caller, const struct node_record *node, int want);
bool caller_is_in_group(const struct coord_caller *caller, uint64_t gid);
bool caller_passes_sticky_bit(const struct coord_caller *caller, const struct place *p);
bool caller_passes_reservation(const struct coord_caller *caller,
                               const struct reservation_record *reserved);
/* Whether a caller that must be checked may add a name there, or remove the one that is there. */
int check_may_add(const struct op_context *c, const struct place *p);
int check_may_remove(const struct op_context *c, const struct place *p);
/* Applies those of the operation's attributes that `flags` names to the record. */
int apply_attributes(const struct op_context *c, struct node_record *node, uint32_t flags);

enum {
    SET_TIMES = COORD_SET_ATIME | COORD_SET_MTIME,
    SET_OWNER_AND_MODE = COORD_SET_MODE | COORD_SET_UID | COORD_SET_GID,
};

/* create.c */

int op_create(struct op_context *c);

/* reserve.c */

int op_reserve(struct op_context *c);
int op_unreserve(struct op_context *c);
/* The kind of reservation that the operation's flags name. */
enum reservation_kind reservation_kind_of(const struct op_context *c);
/* Removes one of the session's reservations of the place, of that kind.
 * Returns it, readable until the commit, or NULL if there is none. */
const struct reservation_record *use_reservation(struct op_context *c, const struct place *p);

/* change.c */

int op_set(struct op_context *c);
int op_set_attributes(struct op_context *c);
int op_remove(struct op_context *c);
int op_set_quota(struct op_context *c);
/* Gives the node the operation's data, and the attributes that `flags` names. */
int write_data(struct op_context *c, struct node_record *node, uint32_t flags);
int remove_if_empty(struct tree *t, const struct node_record *node);
/* Whether the node has neither children nor reserved names. */
bool node_is_empty(const struct tree *t, const struct node_record *node);
/* Checks that the place has a node that can leave it, and that meets the operation's conditions. */
int check_source(const struct op_context *c, const struct place *p);

/* rename.c */

int op_rename(struct op_context *c);

/* directories.c */

/* Makes the directories of an absolute path that are missing. They are root's, but for the last,
 * which gets the model's owner. If that one is in the ZooKeeper subtree, or the model says that it
 * will be, it is open to all of ZooKeeper's clients, as their root is. */
int make_directories(struct tree *t, struct bytes path, const struct node_record *model,
                     struct node_record *last);

/* subtree.c */

int op_remove_tree(struct op_context *c);
int op_purge(struct op_context *c);
bool node_is_unchanged(const struct tree *t, const struct node_record *node, uint64_t zxid,
                       uint64_t persistent_children);

/* stage.c */

int stage_keep(const struct op_context *c, const struct coord_txn *txn, struct bytes encoded);
/* Removes the stages that the operation names, and appends their operations to `ops`, unless that
 * is NULL. Those are valid until the journal ends. */
int stage_take(const struct op_context *c, struct buffer *ops);

/* key_checks.c */

enum { KEY_OP_DONE = 1 };

/* Returns 0 if the session's key lets the operation run, KEY_OP_DONE if the check has already
 * carried it out, or an error. */
int key_check_op(struct op_context *c);

/* zk.c */

/* op_zk() runs any operation of a COORD_CALLER_ZK, and zk_report() adjusts its result. */
int op_zk(struct op_context *c);
void zk_report(const struct op_context *c, const struct node_record *node,
               struct coord_op_result *result);
/* Adds a child. Its record has the client's name, and lacks only its parent, kind and mode. */
int zk_add_child(struct tree *t, struct node_record *parent, struct node_record *child);
