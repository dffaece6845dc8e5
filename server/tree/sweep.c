/* sweep.c: TREE_SWEEP removes what has outlived its time: timed nodes, empty containers, the
 * records of clients that have gone, and what an ending session has left. One sweep does a bounded
 * amount of work. */
#include "server/tree/ops/edit.h"

enum { SWEEP_ROWS_MAX = 1024 };

struct due {
    uint64_t time, id;
};

/* The earliest row in an index of (time, id) pairs. A row is due after_ms past its time. */
static struct due first_due(const struct pairs *index, uint64_t after_ms)
{
    uint64_t time = 0;

    if (!pairs_seek(index, &time))
        return (struct due){INT64_MAX, 0};
    return (struct due){due_key((int64_t)time, after_ms), pairs_next(index, time, 0)};
}

static struct due first_due_node(const struct tree *t)
{
    struct due timed = first_due(&t->due_nodes, 0);
    struct due empty = first_due(&t->empty_containers, setting_container_patience_ms(t));

    return timed.time < empty.time || (timed.time == empty.time && timed.id < empty.id) ? timed
                                                                                        : empty;
}

int64_t tree_sweep_due_ns(const struct tree *t)
{
    uint64_t node = first_due_node(t).time;
    uint64_t client = first_due(&t->due_clients, 0).time;

    return set_seek(&t->ending_sessions, &(uint64_t){0}) ? 0 : (int64_t)MIN(node, client);
}

static uint64_t id_if_due(const struct tree *t, struct due due)
{
    return due.time <= due_key(t->now_ns, 0) ? due.id : 0;
}

void sweep_apply(struct tree *t)
{
    struct node_record node;
    uint64_t client, session = 0;

    if (set_seek(&t->ending_sessions, &session)) {
        session_end(t, session, false);
        journal_commit(t);
    }
    for (int i = 0; i < SWEEP_ROWS_MAX && tree_node(t, id_if_due(t, first_due_node(t)), &node);
         i++) {
        for (uint64_t serial; (serial = pairs_next(&t->directory_reservations, node.id, 0));)
            journal_remove(t, RECORD_RESERVATION, serial);
        edit_remove(t, &node);
        journal_commit(t);
    }
    for (int i = 0; i < SWEEP_ROWS_MAX && (client = id_if_due(t, first_due(&t->due_clients, 0)));
         i++)
        client_forget(t, client);
}
