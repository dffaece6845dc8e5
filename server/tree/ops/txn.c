/* txn.c: runs a transaction's operations in order, and then commits or undoes them all. */
#include "server/tree/keys/private.h"
#include "server/tree/ops/ops.h"

#include <coord/wire.h>
#include <unistd.h>

static int op_check(struct op_context *c)
{
    struct node_record node;
    struct place p;

    if (!(c->op->flags & COORD_IF_ABSENT))
        return path_find_subject(c, &node);
    int err = path_find_place(c, c->op->at, c->op->path, &p);
    if (err == -ENOENT || err == -ENOTDIR)
        return 0;
    return err == 0 && p.taken ? -EEXIST : err;
}

/* A descriptor outlives its file's name, and can still be locked. */
static int find_locked(struct op_context *c)
{
    const struct coord_op *op = c->op;
    struct node_record node;

    c->subject = op->at;
    if (op->path.len == 0 && !node_by_id(c->t, op->at))
        return op->at > 0 && op->at < c->t->counters.next_id ? 0 : -ENOENT;
    int err = path_find_subject(c, &node);
    if (err == 0 && op->kind == COORD_OP_LOCK && must_check(c) &&
        !caller_may(c->caller, &node, R_OK) && !caller_may(c->caller, &node, W_OK))
        return -EACCES;
    return err;
}

static int op_lock(struct op_context *c)
{
    int err = find_locked(c);
    return err != 0 ? err : lock_join(c->t, c->session, c->subject, c->op, &c->result.fence);
}

static int op_unlock(struct op_context *c)
{
    int err = find_locked(c);
    return err != 0 ? err : lock_leave(c->t, c->session, c->subject, c->op, &c->result.fence);
}

static int op_take_ids(struct op_context *c)
{
    c->subject = c->t->counters.next_id;
    c->t->counters.next_id += COORD_ID_BLOCK;
    return 0;
}

static int run_op(struct op_context *c)
{
    static int (*const ops[COORD_OP_KINDS])(struct op_context *) = {
        [COORD_OP_CHECK] = op_check,
        [COORD_OP_CREATE] = op_create,
        [COORD_OP_SET] = op_set,
        [COORD_OP_SET_ATTRIBUTES] = op_set_attributes,
        [COORD_OP_REMOVE] = op_remove,
        [COORD_OP_RENAME] = op_rename,
        [COORD_OP_RESERVE] = op_reserve,
        [COORD_OP_UNRESERVE] = op_unreserve,
        [COORD_OP_LOCK] = op_lock,
        [COORD_OP_UNLOCK] = op_unlock,
        [COORD_OP_TAKE_IDS] = op_take_ids,
        [COORD_OP_SET_QUOTA] = op_set_quota,
        [COORD_OP_REMOVE_TREE] = op_remove_tree,
        [COORD_OP_PURGE] = op_purge,
    };

    if (c->t->counters.next_id > NODE_ID_END - COORD_ID_BLOCK)
        return -ENOSPC;
    if (c->op->flags & COORD_OP_FLAGS & ~coord_op_flags_under(tree_rules(c->t)))
        return -EINVAL;
    int verdict = key_check_op(c);
    if (verdict != 0)
        return verdict == KEY_OP_DONE ? 0 : verdict;
    if (c->caller->kind == COORD_CALLER_ZK)
        return op_zk(c);
    if (!ops[c->op->kind] || c->op->flags & ~(uint32_t)COORD_OP_FLAGS || c->op->acl.len > 0)
        return -EINVAL;
    return ops[c->op->kind](c);
}

static void report(const struct op_context *c, struct coord_op_result *result)
{
    struct node_record node;

    *result = c->result;
    if (c->op->kind == COORD_OP_TAKE_IDS)
        result->stat.id = c->subject;
    if (!tree_node(c->t, c->subject, &node))
        return;
    /* No other operation succeeds outside the key's grants. */
    if (c->op->kind == COORD_OP_CHECK && key_mask_node(c->t, c->rights, &node) == KEY_HIDDEN)
        return;
    result->stat = tree_entry_of(&node, false).stat;
    if (c->op->kind == COORD_OP_CREATE)
        result->name = node.name;
    if (c->caller->kind == COORD_CALLER_ZK)
        zk_report(c, &node, result);
}

/* What a key that is bound to a user makes is that user's, whoever asked on its host. */
static const struct coord_op *as_bound_user(const struct key_rights *rights,
                                            const struct coord_op *op, struct coord_op *copy)
{
    if (!rights->is_bound || op->kind != COORD_OP_CREATE)
        return op;
    *copy = *op;
    copy->uid = rights->uid;
    copy->gid = rights->gid;
    copy->flags &= ~(uint32_t)COORD_SET_GID;
    return copy;
}

/* Quotas are judged on the whole, so that a full tree takes a transaction that frees as much as
 * it adds. The operation that is blamed is the last one that added. */
static int run_ops(const struct op_context *common, const struct coord_txn *txn,
                   struct coord_op_result *results, uint32_t *failed)
{
    struct tree *t = common->t;
    uint64_t used_at_start = t->used_bytes;
    uint64_t ceiling = UINT64_MAX;
    uint32_t overran = UINT32_MAX;

    for (uint32_t i = 0; i < txn->op_count; i++) {
        struct op_context c = *common;
        uint64_t used = t->used_bytes, overruns = t->quota_overruns;
        struct coord_op copy;

        c.op = as_bound_user(c.rights, &txn->ops[i], &copy);
        t->journal_op += i > 0;
        int err = run_op(&c);
        if (err != 0 || (t->used_bytes > used && c.op->kind != COORD_OP_RENAME)) {
            *failed = i;
            ceiling =
                MIN(ceiling, t->quota_bytes + (op_is_admitted(c.op) ? TREE_ADMITTED_BYTES_MAX : 0));
        }
        if (err != 0)
            return err;
        if (t->quota_overruns != overruns && !op_is_admitted(c.op))
            overran = i;
        if (results)
            report(&c, &results[i]);
    }
    if (overran != UINT32_MAX && t->overrun_quotas > 0) {
        *failed = overran;
        return -EDQUOT;
    }
    return t->used_bytes > MAX(used_at_start, ceiling) ? -ENOSPC : 0;
}

static bool is_about_stages(const struct coord_txn *txn)
{
    return txn->op_count > 0 && txn->caller.kind != COORD_CALLER_ZK && txn->ops[0].flags == 0 &&
           txn->ops[0].kind >= COORD_OP_STAGE && txn->ops[0].kind <= COORD_OP_UNSTAGE;
}

static int run_stage_op(struct op_context *c, const struct tree_entry *entry,
                        const struct coord_txn *txn, uint32_t *failed)
{
    struct buffer ops = {0};

    c->op = txn->ops;
    if (c->op->kind == COORD_OP_STAGE)
        return stage_keep(c, txn, entry->txn);
    if (txn->op_count > 1)
        return -EINVAL;
    int err = stage_take(c, c->op->kind == COORD_OP_APPLY_STAGED ? &ops : NULL);
    struct coord_txn whole = {.op_count = (uint32_t)(ops.len / sizeof *whole.ops),
                              .ops = (const void *)ops.at};
    if (err == 0)
        err = run_ops(c, &whole, NULL, failed);
    buffer_free(&ops);
    return err;
}

/* Runs the transaction with the rights of its session's key, as that key's user if it has one. */
static int run_txn(struct tree *t, const struct tree_entry *entry, const struct coord_txn *txn,
                   struct coord_op_result *results, uint32_t *failed)
{
    struct key_rights rights = key_rights_of_session(t, tree_session(t, entry->session));
    struct coord_caller user = {
        .kind = COORD_CALLER_USER, .uid = rights.uid, .group_count = 1, .groups = &rights.gid};
    struct op_context common = {
        .t = t,
        .caller = rights.is_bound ? &user : &txn->caller,
        .session = entry->session,
        .client = entry->client,
        .rights = &rights,
        .was_vouched = rights.is_bound && txn->caller.kind == COORD_CALLER_VOUCHED,
    };

    t->past.has_uid = txn->caller.kind != COORD_CALLER_ZK;
    t->past.uid = common.caller->uid;
    if (rights.error != 0)
        return rights.error;
    return is_about_stages(txn) ? run_stage_op(&common, entry, txn, failed)
                                : run_ops(&common, txn, results, failed);
}

/* A client's record is outside the journal, so this waits until all has succeeded. */
static void note_in_client(struct tree *t, const struct tree_entry *entry,
                           const struct coord_txn *txn, const struct coord_result *result)
{
    for (uint32_t i = 0; entry->client && i < result->op_count; i++) {
        const struct coord_op *op = &txn->ops[i];

        if (op->kind == COORD_OP_CREATE && op->flags & COORD_RESTORE)
            client_note_restored(t, entry->client, op->restores);
        else if (op->kind == COORD_OP_TAKE_IDS && tree_session(t, entry->session)->key.len > 0)
            client_note_ids(t, entry->client, result->ops[i].stat.id);
    }
}

void txn_apply(struct tree *t, const struct tree_entry *entry)
{
    struct coord_txn txn;
    struct coord_result result = {.zxid = t->counters.zxid};
    uint32_t failed = 0;
    /* Results are stored, so they have no extras while an old server may have to read them. */
    uint32_t version = tree_rules(t) == COORD_RULES_FIRST ? WIRE_VERSION_FIRST : WIRE_VERSION;

    /* The ZooKeeper port's results are not kept for a resend, so they may be many. */
    if (entry->client == 0 && tree_rules(t) >= 2)
        result.error = coord_txn_decode_large(entry->txn, &t->txn_scratch, &txn);
    else
        result.error = coord_txn_decode_under(tree_rules(t), entry->txn, &t->txn_scratch, &txn);
    if (result.error == 0) {
        t->result_scratch.len = 0;
        buffer_reserve(&t->result_scratch, txn.op_count * sizeof *result.ops);
        struct coord_op_result *results = (void *)t->result_scratch.at;
        result.error = run_txn(t, entry, &txn, results, &failed);
        result.ops = results;
    }
    result.op_count = result.error == 0 && !is_about_stages(&txn) ? txn.op_count : 0;
    result.failed_op = result.error == 0 ? 0 : failed;
    /* Encode the result now: its names point into rows that the commit may free. */
    wire_result_put(&t->encoded_result, &result, version);
    if (result.error != 0) {
        journal_undo(t);
        return;
    }
    note_in_client(t, entry, &txn, &result);
    journal_commit(t);
}
