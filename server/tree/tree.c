/* A tree's life, the way in for entries, and the plain reads. */
#include "server/tree/rows/edit.h"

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
    buffer_free(&t->txn_scratch);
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
    if (coord_result_decode(outcome->encoded, &t->result_scratch, &outcome->result) != 0)
        outcome->result = (struct coord_result){.error = -COORD_EUNKNOWN};
}

static int apply_other(struct tree *t, const struct tree_entry *entry, struct tree_outcome *outcome)
{
    switch (entry->kind) {
    case TREE_OPEN_SESSION:
        return session_open(t, entry, &outcome->session);
    case TREE_CLOSE_SESSION:
    case TREE_EXPIRE_SESSION:
        return session_end(t, entry->session, entry->kind == TREE_EXPIRE_SESSION);
    case TREE_MOVE_SESSION:
        return session_move(t, entry);
    case TREE_SWEEP:
        upkeep_sweep(t);
        return 0;
    case TREE_SET:
        return upkeep_set(t, entry->setting, entry->value);
    case TREE_RESTORE:
        return upkeep_restore(t, entry->jump);
    case TREE_IMPORT:
        return upkeep_import(t, entry, &outcome->result.failed_op);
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
    INVARIANT(zxid > t->counters.zxid && !t->loading);
    t->counters.zxid = t->committed_counters.zxid = zxid;
    t->now_ns = wall_ns;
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
    return 0;
}

uint64_t tree_zxid(const struct tree *t)
{
    return t->counters.zxid;
}

uint64_t tree_digest(const struct tree *t)
{
    return t->counters.digest;
}

struct tree_usage tree_usage(const struct tree *t)
{
    struct tree_usage usage = {
        .used_bytes = t->used_bytes,
        .quota_bytes = t->quota_bytes,
        .nodes = t->row_count[RECORD_NODE],
        .ephemerals = t->ephemeral_count,
        .sessions = t->row_count[RECORD_SESSION],
        .locks = t->row_count[RECORD_LOCK],
        .clients = t->row_count[RECORD_CLIENT],
    };
    for (int table = 0; table < RECORD_TABLES; table++)
        usage.changed_rows += set_count(&t->changed[table]);
    return usage;
}

struct bytes tree_setting(const struct tree *t, enum tree_setting setting)
{
    const struct record *row = row_by_key(t, RECORD_SETTING, setting);
    return row ? row->setting.value : (struct bytes){0};
}

bool tree_next_child(const struct tree *t, uint64_t parent, struct bytes after,
                     struct node_record *child)
{
    const struct directory *d = map_get(&t->directories, parent);
    return d && edit_read(t, names_next(&d->children, after), child);
}

void tree_each_child_name(const struct tree *t, uint64_t parent,
                          void (*visit)(void *context, struct bytes name), void *context)
{
    const struct directory *d = map_get(&t->directories, parent);

    if (d)
        names_each(&d->children, visit, context);
}

struct coord_entry tree_entry_of(const struct node_record *n, bool with_data)
{
    with_data |= n->kind == COORD_SYMLINK || n->data.len <= COORD_INLINE_DATA_BYTES_MAX;
    return (struct coord_entry){
        .stat = {.id = n->id,
                 .parent = n->parent,
                 .czxid = n->czxid,
                 .mzxid = n->mzxid,
                 .pzxid = n->pzxid,
                 .rewrite_zxid = n->rewrite_zxid,
                 .owner = n->owner,
                 .birth_ns = n->birth_ns,
                 .atime_ns = n->atime_ns,
                 .mtime_ns = n->mtime_ns,
                 .ctime_ns = n->ctime_ns,
                 .version = (uint32_t)n->version,
                 .cversion = (uint32_t)n->cversion,
                 .size = (uint32_t)n->data.len,
                 .children = (uint32_t)n->children,
                 .subdirectories = (uint32_t)n->subdirectories,
                 .uid = (uint32_t)n->uid,
                 .gid = (uint32_t)n->gid,
                 .mode = (uint32_t)n->mode,
                 .kind = (uint8_t)n->kind,
                 .life = (uint8_t)n->life,
                 .in_zk_subtree = n->flags & NODE_IN_ZK},
        .name = n->name,
        .data = with_data ? n->data : (struct bytes){0},
        .has_data = with_data,
    };
}

bool tree_unchanged_since(const struct tree *t, const struct node_record *node, uint64_t zxid)
{
    const struct directory *d = map_get(&t->directories, node->id);

    return node->mzxid <= zxid && node->pzxid <= zxid && node->attribute_zxid <= zxid &&
           (!d || d->changed_zxid <= zxid) && zxid >= t->counters.jump_zxid;
}

static void put_path(const struct tree *t, uint64_t parent, struct bytes name, uint64_t top,
                     struct buffer *out)
{
    const struct znode *above = parent == top ? NULL : node_by_id(t, parent);

    if (above && znode_parent(above))
        put_path(t, znode_parent(above), znode_name(above), top, out);
    buffer_u8(out, '/');
    buffer_put(out, name.at, name.len);
}

void tree_path(const struct tree *t, const struct node_record *node, uint64_t top,
               struct buffer *out)
{
    put_path(t, node->parent, node->id == top ? (struct bytes){0} : node->name,
             node->id == top ? node->parent : top, out);
}
