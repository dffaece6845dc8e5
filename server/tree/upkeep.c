/* What goes without a client's asking: nodes and clients that are due, and sessions at a restore.
 */
#include "server/tree/rows/edit.h"

enum { SWEEP_ROWS_MAX = 1024, RESTORE_ID_JUMP_BITS = 44 };

int64_t tree_sweep_due_ns(const struct tree *t)
{
    uint64_t node = 0;
    uint64_t client = 0;

    if (!pairs_seek(&t->due_nodes, &node))
        node = INT64_MAX;
    if (!pairs_seek(&t->due_clients, &client))
        client = INT64_MAX;
    return (int64_t)MIN(node, client);
}

static uint64_t first_due(const struct tree *t, const struct pairs *due)
{
    uint64_t time = 0;
    return pairs_seek(due, &time) && time <= due_key(t->now_ns, 0) ? pairs_next(due, time, 0) : 0;
}

void upkeep_sweep(struct tree *t)
{
    struct node_record node;
    uint64_t client;

    for (int i = 0; i < SWEEP_ROWS_MAX && tree_node(t, first_due(t, &t->due_nodes), &node); i++) {
        for (uint64_t serial; (serial = pairs_next(&t->directory_reservations, node.id, 0));)
            journal_remove(t, RECORD_RESERVATION, serial);
        edit_remove(t, &node);
        journal_commit(t);
    }
    for (int i = 0; i < SWEEP_ROWS_MAX && (client = first_due(t, &t->due_clients)); i++)
        client_forget(t, client);
}

int upkeep_restore(struct tree *t, uint64_t jump)
{
    uint64_t next_id = t->counters.next_id + (UINT64_C(1) << RESTORE_ID_JUMP_BITS);

    if (next_id >= NODE_ID_END || jump > INT64_MAX - t->counters.jump)
        return -EOVERFLOW;
    for (const struct session_record *s; (s = tree_next_session(t, 0));) {
        session_end(t, s->id, false);
        journal_commit(t);
    }
    for (uint64_t id = 0; map_seek(&t->rows[RECORD_CLIENT], &id);)
        client_forget(t, id);
    t->counters.next_id = next_id;
    t->counters.jump += jump;
    t->counters.jump_zxid = t->counters.zxid;
    return 0;
}
