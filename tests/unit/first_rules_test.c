/* Under the first rules, a long random log must do just what it did in 0.1.0, whose code gave the
 * fingerprint. Otherwise old and new servers would part during an upgrade. Never edit the log. */
#include "tests/unit/tree_fixture.h"

#include "lib/codec/varint.h"

#include <xxhash.h>

enum { ENTRIES = 60000, FIRST_FLAGS = 21, FIRST_OP_KINDS = 12, FIRST_FIELDS = 22 };

static struct party zk;
static struct buffer open_acl, trace;

static struct bytes any_path(bool for_zk)
{
    static const char *const paths[] = {"a",    "b",    "a/a",    "a/b", "b/a", "a/a/a",
                                        "zk/a", "zk/b", "zk/a/a", "",    "a/",  "@at"};

    return TEXT(paths[below(for_zk ? 6 : COUNT(paths))]);
}

static uint32_t any_flags(void)
{
    uint32_t flags = 0;

    for (unsigned left = below(3); left > 0; left--)
        flags |= 1U << below(below(20) ? FIRST_FLAGS : 32);
    return flags;
}

/* Statement by statement, since the order within an initializer is the compiler's to choose. */
static struct coord_op any_op(bool for_zk)
{
    struct coord_op op = {.at = COORD_ROOT_ID, .to = COORD_ROOT_ID, .ttl_ms = 1};

    op.kind = (uint8_t)(below(4) ? below(FIRST_OP_KINDS + (below(20) ? 0 : 8)) : COORD_OP_CREATE);
    op.flags = any_flags();
    op.path = any_path(for_zk);
    op.to_path = any_path(for_zk);
    op.data = bytes_of("0123456789", below(2) ? 0 : below(10));
    op.node_kind = (uint8_t)below(3);
    op.life = (uint8_t)(below(2) ? COORD_PERSISTENT : below(5));
    op.mode = below(2) ? 0777 : below(010000);
    op.uid = below(3);
    op.gid = below(3);
    op.version = below(3);
    op.fence = f.zxid - below(20);
    op.lock_token = below(3);
    op.pid = below(3);
    op.acl = for_zk ? buffer_bytes(&open_acl) : (struct bytes){0};
    return op;
}

static void apply_any_txn(struct party *p)
{
    static const uint32_t groups[] = {1};
    struct coord_op ops[2];

    if (p != &zk) {
        p->caller =
            (struct coord_caller){.kind = (uint8_t)below(2), .group_count = 1, .groups = groups};
        p->caller.uid = below(2) ? 0 : below(3);
    }
    ops[0] = any_op(p == &zk);
    ops[1] = any_op(p == &zk);
    run_ops(p, ops, below(4) ? 1 : 2);
}

/* A CHECK whose only field is one that 0.1.0 does not know. */
static void apply_unknown_field(struct party *p)
{
    static const uint8_t head[] = {1, 0, COORD_CALLER_VOUCHED, 0, 0, COORD_OP_CHECK};

    p->number += p != &zk;
    f.entry.len = 0;
    tree_entry_encode(&f.entry, &(struct tree_entry){.kind = TREE_TXN,
                                                     .session = p->session,
                                                     .client = p->client,
                                                     .number = p->number,
                                                     .txn = bytes_of(head, sizeof head)});
    buffer_varint(&f.entry, UINT64_C(1) << (FIRST_FIELDS + below(10)));
    buffer_u8(&f.entry, 1);
    apply_encoded();
}

static void note_outcome(void *context)
{
    (void)context;
    coord_result_encode(&trace, &f.outcome.result);
    buffer_u64(&trace, tree_digest(f.tree));
    buffer_u64(&trace, f.changes);
}

TEST(a_random_log_does_what_it_did_in_the_first_release)
{
    struct party *parties[] = {&f.a, &f.b, &zk};

    srand48(1);
    acl_put_anyone(&open_acl, ACL_ALL);
    assert_int_equal(set_setting(TREE_ZK_ROOT, "/zk"), 0);
    open_session(&zk);
    f.applied = note_outcome;
    for (int i = 0; i < ENTRIES; i++) {
        struct party *p = parties[below(COUNT(parties))];
        unsigned choice = below(200);

        if (choice < 2) {
            end_session(p, TREE_EXPIRE_SESSION);
            open_session(p);
        } else if (choice < 4) {
            f.now_ns += SECONDS(20);
            apply((struct tree_entry){.kind = TREE_SWEEP});
        } else if (choice < 5) {
            set_setting(TREE_QUOTA, below(4) ? "100000000" : "1000");
        } else if (choice < 6) {
            apply_unknown_field(p);
        } else {
            apply_any_txn(p);
        }
    }
    struct tree_cut *cut = tree_cut_all(f.tree);
    assert_true(tree_cut_step(cut, &trace, SIZE_MAX));
    tree_cut_end(cut, false);
    assert_int_equal(XXH3_64bits(trace.at, trace.len), 0x959eac34485e8fe8);
    buffer_free(&trace);
    buffer_free(&open_acl);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIRST_RULES_CASE(a_random_log_does_what_it_did_in_the_first_release),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
