/* stage.c: a transaction that is too large for one log entry comes in stages, which are kept as
 * rows until their session applies them or ends. So no entry is large, yet all of it commits at
 * once. */
#include "server/tree/ops/ops.h"

static const struct stage_record *stage_by_serial(const struct tree *t, uint64_t serial)
{
    return &row_by_key(t, RECORD_STAGE, serial)->stage;
}

/* Walks the stages that the operation names, in order: start with 0. */
static const struct stage_record *next_stage(const struct op_context *c, uint64_t after)
{
    while ((after = pairs_next(&c->t->session_stages, c->session, after)))
        if (stage_by_serial(c->t, after)->token == c->op->stage_token)
            return stage_by_serial(c->t, after);
    return NULL;
}

static bool may_write_anywhere(const struct key_rights *rights)
{
    struct key_grant grant;

    for (struct reader r = reader_of(rights->grants); key_grant_take(&r, &grant);)
        if (grant.level == KEY_WRITE)
            return true;
    return !rights->is_limited;
}

/* A staged operation gives no result, and must change nothing outside the journal. */
static bool can_be_staged(const struct coord_op *op)
{
    return op->kind <= COORD_OP_RENAME && !(op->flags & COORD_RESTORE);
}

int stage_keep(const struct op_context *c, const struct coord_txn *txn, struct bytes encoded)
{
    struct tree *t = c->t;
    struct stage_record stage = {.session = c->session,
                                 .token = c->op->stage_token,
                                 .op_count = txn->op_count - 1,
                                 .txn = encoded};
    uint64_t ops = stage.op_count, bytes = encoded.len;

    for (uint32_t i = 1; i < txn->op_count; i++)
        if (!can_be_staged(&txn->ops[i]))
            return -EINVAL;
    if (!may_write_anywhere(c->rights))
        return -EACCES;
    for (const struct stage_record *s = next_stage(c, 0); s; s = next_stage(c, s->serial)) {
        ops += s->op_count;
        bytes += s->txn.len;
    }
    if (encoded.len > COORD_STAGE_BYTES_MAX || ops > COORD_STAGED_OPS_MAX ||
        bytes > COORD_STAGED_BYTES_MAX)
        return -E2BIG;
    if (t->staged_bytes + encoded.len > TREE_STAGED_BYTES_MAX ||
        t->row_count[RECORD_STAGE] >= TREE_STAGES_MAX)
        return -ENOBUFS;
    stage.serial = t->counters.next_serial++;
    journal_put(t, &(struct record){.table = RECORD_STAGE, .stage = stage});
    return 0;
}

int stage_take(const struct op_context *c, struct buffer *ops)
{
    struct buffer scratch = {0};
    struct coord_txn txn;
    uint32_t count = 0;
    int err = 0;

    for (const struct stage_record *s; err == 0 && (s = next_stage(c, 0)); count++) {
        if (ops && (err = coord_txn_decode(s->txn, &scratch, &txn)) == 0 && txn.op_count > 0)
            buffer_put(ops, txn.ops + 1, (txn.op_count - 1) * sizeof *txn.ops);
        journal_remove(c->t, RECORD_STAGE, s->serial);
    }
    buffer_free(&scratch);
    return err == 0 && ops && count != c->op->stage_count ? -COORD_ECHANGED : err;
}
