/* edit.h: the steps that operations are made of. They keep a node and its parent in agreement, and
 * check nothing: their callers have. Records given to them are updated to match. */
#pragma once

#include "server/tree/rows/state.h"

#define NODE_ID_END (UINT64_C(1) << COORD_ID_BITS)

static inline bool life_is_ephemeral(uint64_t life)
{
    return life == COORD_REGISTRATION || life == COORD_CLAIM;
}

/* How far below the root the node is. */
int edit_depth(const struct tree *t, uint64_t id);
bool edit_has_reservations(const struct tree *t, uint64_t id);
/* The number that the directory's next sequential name gets. */
uint64_t edit_next_sequence(const struct tree *t, const struct node_record *directory);

/* A persistent file of root's that was made now, and has no id yet. */
struct node_record edit_blank(const struct tree *t, const struct node_record *parent,
                              struct bytes name);

/* Gives the node an id if it has none. */
void edit_add(struct tree *t, struct node_record *node);
void edit_lift_quota(struct tree *t, const struct node_record *node);
void edit_remove(struct tree *t, const struct node_record *node);
/* `replaced` may be NULL. */
void edit_move(struct tree *t, struct node_record *node, const struct node_record *parent,
               struct bytes name, const struct node_record *replaced);

/* These change only the record, for a journal_put_node() to follow. */
void edit_mark_written(const struct tree *t, struct node_record *node, bool appended);
void edit_mark_attributed(const struct tree *t, struct node_record *node);

/* Stores a node that has an ACL, and exists, with the kind and mode that mounts must see. A change
 * of kind makes it a new node. */
void edit_put_zk(struct tree *t, struct node_record *node, bool gets_child, int tell);
/* Sets the kind and mode of a node that has an ACL. */
void edit_shape_zk(const struct tree *t, struct node_record *node, bool gets_child);
