/* What goes without a client's asking: nodes and clients that are due, and sessions at a restore.
 */
#include "server/tree/rows/edit.h"

enum { SWEEP_ROWS_MAX = 1024, RESTORE_ID_JUMP_BITS = 44 };

struct due {
    uint64_t time, id;
};

/* The first of (time, id) pairs whose rows are due after_ms past their time. */
static struct due first_of(const struct pairs *index, uint64_t after_ms)
{
    uint64_t time = 0;

    if (!pairs_seek(index, &time))
        return (struct due){INT64_MAX, 0};
    return (struct due){due_key((int64_t)time, after_ms), pairs_next(index, time, 0)};
}

static struct due first_node(const struct tree *t)
{
    struct due timed = first_of(&t->due_nodes, 0);
    struct due empty = first_of(&t->empty_containers, setting_container_patience_ms(t));

    return timed.time < empty.time || (timed.time == empty.time && timed.id < empty.id) ? timed
                                                                                        : empty;
}

int64_t tree_sweep_due_ns(const struct tree *t)
{
    uint64_t node = first_node(t).time;
    uint64_t client = first_of(&t->due_clients, 0).time;

    return (int64_t)MIN(node, client);
}

static uint64_t id_if_due(const struct tree *t, struct due due)
{
    return due.time <= due_key(t->now_ns, 0) ? due.id : 0;
}

void upkeep_sweep(struct tree *t)
{
    struct node_record node;
    uint64_t client;

    for (int i = 0; i < SWEEP_ROWS_MAX && tree_node(t, id_if_due(t, first_node(t)), &node); i++) {
        for (uint64_t serial; (serial = pairs_next(&t->directory_reservations, node.id, 0));)
            journal_remove(t, RECORD_RESERVATION, serial);
        edit_remove(t, &node);
        journal_commit(t);
    }
    for (int i = 0; i < SWEEP_ROWS_MAX && (client = id_if_due(t, first_of(&t->due_clients, 0)));
         i++)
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
