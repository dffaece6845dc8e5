/* The tree, given any entries, and transactions made of any operations. Whatever it has become
 * must load again from its own records, as it would after a restart. */
#include "server/tree/zk/view.h"
#include "tests/fuzz/fuzz.h"

enum { SESSION = 2, OPS_MAX = 4, NS_PER_ENTRY = 1000000000 };

static void apply(struct tree *t, struct bytes entry)
{
    uint64_t zxid = tree_zxid(t) + 1;
    struct tree_outcome outcome;

    tree_apply(t, zxid, (int64_t)zxid * NS_PER_ENTRY, entry, &outcome);
}

static void apply_entry(struct tree *t, struct tree_entry entry)
{
    struct buffer encoded = {0};

    tree_entry_encode(&encoded, &entry);
    apply(t, buffer_bytes(&encoded));
    buffer_free(&encoded);
}

/* Few names and ids, so that operations meet. */
static struct coord_op take_op(struct reader *r)
{
    static const char *const paths[] = {"", "a", "b", "a/a", "a/b", "z", "z/a", "z/a/a"};
    struct coord_op op = {.kind = reader_u8(r) % COORD_OP_KINDS, .at = COORD_ROOT_ID};

    op.flags = reader_u32(r) & ZK_OP_FLAGS;
    op.path = bytes_of_text(paths[reader_u8(r) % COUNT(paths)]);
    op.to_path = bytes_of_text(paths[reader_u8(r) % COUNT(paths)]);
    op.node_kind = reader_u8(r) % (COORD_SYMLINK + 1);
    op.life = reader_u8(r) % (COORD_CONTAINER + 1);
    op.at += reader_u8(r);
    op.to = op.at;
    op.id = op.restores = reader_u8(r);
    op.ttl_ms = op.lock_token = reader_u8(r);
    op.mode = reader_u8(r);
    op.lock_owner = reader_u8(r) % 4;
    op.range_start = reader_u8(r) % 8;
    op.range_end = reader_u8(r) % 9 - UINT64_C(1); /* The last byte too. */
    op.data = reader_take(r, reader_u8(r) % 4);
    return op;
}

static void apply_ops(struct tree *t, struct bytes piece)
{
    struct reader r = reader_of(piece);
    struct coord_op ops[OPS_MAX];
    struct coord_txn txn = {.caller.kind = reader_u8(&r) % (COORD_CALLER_ZK + 1), .ops = ops};
    struct buffer encoded = {0};

    while (reader_has_more(&r) && txn.op_count < OPS_MAX)
        ops[txn.op_count++] = take_op(&r);
    coord_txn_encode(&encoded, &txn);
    apply_entry(t, (struct tree_entry){.kind = TREE_TXN,
                                       .session = SESSION,
                                       .client = 1,
                                       .number = tree_zxid(t),
                                       .txn = buffer_bytes(&encoded)});
    buffer_free(&encoded);
}

static void check_reload(struct tree *t)
{
    struct tree_cut *cut = tree_cut_all(t);
    struct tree *copy = tree_new();
    struct buffer run = {0};

    while (!tree_cut_step(cut, &run, COORD_DATA_BYTES_MAX))
        continue;
    tree_cut_end(cut, false);
    INVARIANT(tree_load_run(copy, buffer_bytes(&run)) == 0 && tree_load_finish(copy) == 0);
    INVARIANT(tree_digest(copy) == tree_digest(t));
    INVARIANT(tree_usage(copy).used_bytes == tree_usage(t).used_bytes);
    tree_free(copy);
    buffer_free(&run);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct reader r = reader_of(bytes_of(data, size));
    struct tree *t = tree_new();

    apply_entry(t, (struct tree_entry){
                       .kind = TREE_SET, .setting = TREE_ZK_ROOT, .value = bytes_of_text("/z")});
    apply_entry(t, (struct tree_entry){.kind = TREE_OPEN_SESSION, .client = 1, .timeout_ms = 1000});
    INVARIANT(tree_session(t, SESSION));
    if (reader_u8(&r) % 4 != 0)
        apply_entry(t, (struct tree_entry){.kind = TREE_RAISE_RULES, .rules = COORD_RULES_NEWEST});
    while (reader_has_more(&r)) {
        bool is_raw = reader_u8(&r) % 4 == 1;

        (is_raw ? apply : apply_ops)(t, fuzz_piece(&r));
    }
    check_reload(t);
    tree_free(t);
    return 0;
}
