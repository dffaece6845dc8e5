/* tree.c: makes and frees a tree, and hands each log entry to the code for its kind. */
#include "server/tree/rows/state.h"

#include <stdlib.h>

static void put_root(struct tree *t)
{
    struct node_record root = {.id = COORD_ROOT_ID, .kind = COORD_DIRECTORY, .mode = 0755};

    root.birth_ns = root.atime_ns = root.mtime_ns = root.ctime_ns = root.written_ns = t->now_ns;
    journal_put_node(t, &root, (struct bytes){0}, TELL_NOTHING);
    journal_commit(t);
}

struct tree *tree_new(void)
{
    struct tree *t = allocated(calloc(1, sizeof *t));

    t->counters =
        (struct counters_record){.one = 1, .next_id = COORD_ROOT_ID + 1, .next_serial = 1};
    t->quota_bytes = TREE_QUOTA_BYTES_DEFAULT;
    past_read_settings(t);
    put_root(t);
    return t;
}

void tree_free(struct tree *t)
{
    if (!t)
        return;
    INVARIANT(!t->cuts);
    rows_free(t);
    buffer_free(&t->journal);
    buffer_free(&t->past.purges);
    buffer_free(&t->past.author);
    set_free(&t->past.arrivals);
    buffer_free(&t->txn_scratch);
    buffer_free(&t->path_scratch);
    buffer_free(&t->result_scratch);
    buffer_free(&t->encoded_result);
    free(t);
}

void tree_observe(struct tree *t, const struct tree_observer *observer, void *context)
{
    t->observer = observer ? *observer : (struct tree_observer){0};
    t->observer_context = context;
}

static void apply_txn(struct tree *t, const struct tree_entry *entry, struct tree_outcome *outcome)
{
    int verdict = client_admit(t, entry, &outcome->encoded);

    t->encoded_result.len = 0;
    if (verdict == 0) {
        txn_apply(t, entry);
        client_remember(t, entry, buffer_bytes(&t->encoded_result));
    } else if (verdict < 0) {
        outcome->result.error = verdict;
        coord_result_encode(&t->encoded_result, &outcome->result);
    }
    if (verdict <= 0)
        outcome->encoded = buffer_bytes(&t->encoded_result);
    if (coord_result_decode_large(outcome->encoded, &t->result_scratch, &outcome->result) != 0)
        outcome->result = (struct coord_result){.error = -COORD_EUNKNOWN};
}

static int apply_other(struct tree *t, const struct tree_entry *entry, struct tree_outcome *outcome)
{
    switch (entry->kind) {
    case TREE_OPEN_SESSION:
    case TREE_OPEN_KEYED_SESSION:
        return session_open(t, entry, &outcome->session);
    case TREE_CLOSE_SESSION:
    case TREE_EXPIRE_SESSION:
        return session_end(t, entry->session, entry->kind == TREE_EXPIRE_SESSION);
    case TREE_MOVE_SESSION:
    case TREE_MOVE_KEYED_SESSION:
        return session_move(t, entry);
    case TREE_BIND_SESSION:
        return session_bind(t, entry);
    case TREE_SET_KEY:
        return key_put(t, entry);
    case TREE_SWEEP:
        sweep_apply(t);
        return 0;
    case TREE_SET:
        return setting_put(t, entry->setting, entry->value);
    case TREE_RESTORE:
        return restore_apply(t, entry->jump);
    case TREE_IMPORT:
        return zk_import(t, entry, &outcome->result.failed_op);
    case TREE_RAISE_RULES:
        if (entry->rules > tree_rules(t))
            t->counters.rules = entry->rules;
        return 0;
    default:
        return 0;
    }
}

int tree_apply(struct tree *t, uint64_t zxid, int64_t wall_ns, struct bytes encoded,
               struct tree_outcome *outcome)
{
    struct tree_entry entry;
    int err = tree_entry_decode(encoded, &entry);
    bool is_first = t->counters.zxid == 0;

    if (err == -EPROTO)
        return err;
    if (err == 0 && tree_entry_rules(&entry) > tree_rules(t))
        err = -COORD_ERULES;
    INVARIANT(zxid > t->counters.zxid && !t->loading);
    t->counters.zxid = t->committed_counters.zxid = zxid;
    t->now_ns = wall_ns;
    t->past.session = entry.kind == TREE_TXN ? entry.session : 0;
    t->overrun_quotas = 0;
    clients_keep_budget(t);
    if (is_first && t->row_count[RECORD_NODE] == 1)
        put_root(t); /* Only now is there a time to give it. */

    *outcome =
        (struct tree_outcome){.result = {.error = err, .zxid = zxid}, .session = entry.session};
    if (err != 0)
        return 0;
    if (entry.kind == TREE_TXN)
        apply_txn(t, &entry, outcome);
    else if ((outcome->result.error = apply_other(t, &entry, outcome)) == 0)
        journal_commit(t);
    else
        journal_undo(t);
    /* These change the history's limits, or give it the time. */
    if (entry.kind == TREE_SET || entry.kind == TREE_RAISE_RULES || entry.kind == TREE_SWEEP ||
        entry.kind == TREE_RESTORE)
        past_note_commit(t);
    return 0;
}
