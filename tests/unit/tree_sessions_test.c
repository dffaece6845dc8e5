/* What belongs to sessions: results, ephemerals and locks. */
#include "tests/unit/tree_fixture.h"

static int append_as(uint64_t session, uint64_t number, uint64_t acked)
{
    struct coord_op op =
        MKFILE("log", .data = TEXT("x"), .flags = COORD_OPEN_EXISTING | COORD_APPEND);
    return send_txn((struct tree_entry){.session = session, .number = number, .acked = acked}, &f.a,
                    &op, 1);
}

TEST(a_transaction_applies_at_most_once)
{
    uint64_t first = f.a.session;

    assert_int_equal(append_as(first, 1, 0), 0);
    uint64_t zxid = f.zxid;
    assert_int_equal(append_as(first, 3, 0), 0);
    assert_int_equal(append_as(first, 1, 0), 0);
    assert_true(f.outcome.result.zxid == zxid && f.outcome.result.ops[0].stat.size == 1);
    assert_int_equal(append_as(first, 2, 0), -ECANCELED);

    end_session(&f.a, TREE_EXPIRE_SESSION);
    open_session(&f.a);
    assert_int_equal(append_as(f.a.session, 5, 1), 0);
    assert_int_equal(append_as(first, 3, 1), 0);
    assert_int_equal(append_as(first, 4, 1), -COORD_EEXPIRED);
    assert_int_equal(append_as(first, 1, 0), -COORD_EUNKNOWN);
    assert_text(node_at("log").data, "xxx");
}

TEST(a_forgotten_client_is_never_told_not_applied)
{
    uint64_t first = f.a.session;

    assert_int_equal(append_as(first, 1, 0), 0);
    end_session(&f.a, TREE_EXPIRE_SESSION);
    f.now_ns = tree_sweep_due_ns(f.tree);
    assert_int_equal(apply((struct tree_entry){.kind = TREE_SWEEP}), 0);
    assert_int_equal(tree_usage(f.tree).clients, 1);
    assert_int_equal(append_as(first, 1, 0), -COORD_EUNKNOWN);
    open_session(&f.a);
    assert_int_equal(append_as(first, 1, 0), -COORD_EUNKNOWN);
    assert_text(node_at("log").data, "x");
}

/* Returns the last number. */
static uint64_t leave_results(const struct party *p, size_t result_bytes)
{
    static struct coord_op checks[COORD_TXN_OPS_MAX];
    struct tree_entry entry = {.session = p->session, .number = p->number};

    for (size_t i = 0; i < COUNT(checks); i++)
        checks[i] = (struct coord_op)OP(CHECK, "");
    for (size_t bytes = 0; bytes <= result_bytes; bytes += f.outcome.encoded.len) {
        entry.number++;
        assert_int_equal(send_txn(entry, p, checks, COUNT(checks)), 0);
    }
    return entry.number;
}

TEST(unacknowledged_results_are_bounded)
{
    uint64_t last = leave_results(&f.a, TREE_RESULT_BYTES_MAX);

    assert_int_equal(append_as(f.a.session, last, 0), 0);
    assert_int_equal(append_as(f.a.session, 1, 0), -COORD_EUNKNOWN);
    assert_false(exists("log"));
}

TEST(the_fullest_client_fits_a_record)
{
    struct buffer run = {0};

    for (int i = 0; i < 2 * TREE_RESTORABLE_MAX; i++) {
        char name[16];
        snprintf(name, sizeof name, "%d", i);
        OK(&f.a, MKFILE(name, .life = COORD_REGISTRATION));
    }
    leave_results(&f.a, RECORD_BYTES_MAX);
    while (tree_session(f.tree, f.a.session))
        end_session(&f.a, TREE_EXPIRE_SESSION);
    struct tree_cut *cut = tree_cut_all(f.tree);
    assert_true(tree_cut_step(cut, &run, SIZE_MAX));
    assert_in_range(run.len, TREE_RESULT_BYTES_MAX, RECORD_BYTES_MAX);
    tree_cut_end(cut, false);
    buffer_free(&run);
}

TEST(ended_clients_share_one_budget)
{
    enum { FITTING = TREE_CLIENT_BYTES_MAX / TREE_RESULT_BYTES_MAX };

    for (uint64_t i = 0; i < FITTING + 10; i++) {
        struct party p = {.client = 100 + i};
        open_session(&p);
        leave_results(&p, TREE_RESULT_BYTES_MAX);
        end_session(&p, TREE_EXPIRE_SESSION);
    }
    assert_in_range(tree_usage(f.tree).clients, FITTING - 10, FITTING + 3);
    OK(&f.a, MKFILE("still-known"));
}

TEST(opening_twice_gives_one_session)
{
    uint64_t first = f.a.session;

    open_session(&f.a);
    assert_true(f.a.session == first && tree_usage(f.tree).sessions == 2);
}

TEST(a_moved_session_refuses_its_old_connection)
{
    struct party zk = {0};
    struct tree_entry move = {.kind = TREE_MOVE_SESSION, .session = f.a.session};

    assert_int_equal(apply(move), -EACCES);
    open_session(&zk);
    move.session = zk.session;
    assert_int_equal(apply(move), 0);
    move.password = TEXT("wrong");
    assert_int_equal(apply(move), -EACCES);
    FAILS(TREE_EMOVED, &zk, OP(CHECK, ""));
}

TEST(registrations_are_taken_over_and_claims_are_not)
{
    OK(&f.a, MKFILE("r", .life = COORD_REGISTRATION), MKFILE("c", .life = COORD_CLAIM),
       MKFILE("p"));
    uint64_t id = node_at("r").id;
    FAILS(EEXIST, &f.b, MKFILE("c", .life = COORD_REGISTRATION));
    FAILS(EEXIST, &f.b, MKFILE("p", .life = COORD_REGISTRATION));
    FAILS(EEXIST, &f.b, MKFILE("r", .life = COORD_CLAIM));
    FAILS(EPERM, &f.b, MKDIR("d", .life = COORD_CLAIM));
    OK(&f.b, MKFILE("r", .life = COORD_REGISTRATION, .data = TEXT("b"), .uid = 5));
    end_session(&f.a, TREE_EXPIRE_SESSION);
    assert_true(node_at("r").id == id && node_at("r").owner == f.b.session &&
                node_at("r").uid == 5);
    assert_true(!exists("c") && exists("p"));

    open_session(&f.a);
    OK(&f.a, CHMOD("", 01777));
    f.a.caller.uid = 6;
    FAILS(EPERM, &f.a, MKFILE("r", .life = COORD_REGISTRATION));
}

#define RESTORE(name, old) \
    MKFILE(name, .life = COORD_REGISTRATION, .flags = COORD_RESTORE, .restores = (old))

TEST(only_what_an_expiry_removed_is_restored)
{
    OK(&f.a, MKFILE("kept", .life = COORD_REGISTRATION),
       MKFILE("removed", .life = COORD_REGISTRATION),
       MKFILE("retaken", .life = COORD_REGISTRATION));
    uint64_t kept = node_at("kept").id;
    OK(&f.b, OP(REMOVE, "removed"));
    for (int expiries = 0; expiries < 2; expiries++) {
        end_session(&f.a, TREE_EXPIRE_SESSION);
        open_session(&f.a);
    }
    OK(&f.b, MKFILE("retaken", .life = COORD_REGISTRATION));
    FAILS(COORD_ECHANGED, &f.b, RESTORE("kept", kept));
    FAILS(COORD_ECHANGED, &f.a, RESTORE("removed", kept + 1));
    FAILS(EEXIST, &f.a, RESTORE("retaken", kept + 2));
    OK(&f.a, RESTORE("kept", kept), OP(REMOVE, "kept"));
    FAILS(COORD_ECHANGED, &f.a, RESTORE("kept", kept));
}

static uint64_t lock(struct party *p, uint64_t token, uint32_t flags)
{
    OK(p, OP(LOCK, "l", .lock_token = token, .flags = flags));
    return f.outcome.result.ops[0].fence;
}

TEST(locks_are_fair_and_fenced)
{
    OK(&f.a, MKFILE("l"));
    uint64_t first = lock(&f.a, 1, COORD_SHARED);
    assert_int_equal(first, f.zxid);
    assert_true(lock(&f.b, 1, COORD_SHARED) > first);
    assert_int_equal(lock(&f.a, 2, 0), 0);
    FAILS(EWOULDBLOCK, &f.b, OP(LOCK, "l", .lock_token = 2, .flags = COORD_SHARED | COORD_NO_WAIT));
    assert_int_equal(lock(&f.b, 2, COORD_SHARED), 0);
    assert_int_equal(lock(&f.b, 3, COORD_SHARED), 0);
    assert_int_equal(lock(&f.a, 1, COORD_SHARED), first);
    OK(&f.b, OP(CHECK, "l", .flags = COORD_IF_FENCE, .fence = first));

    size_t changes = f.changes;
    OK(&f.a, OP(UNLOCK, "l", .lock_token = 1));
    OK(&f.b, OP(UNLOCK, "l", .lock_token = 1));
    assert_int_equal(f.changes, changes + 1);
    uint64_t handed_over = f.zxid;
    assert_int_equal(lock(&f.a, 2, 0), handed_over);
    FAILS(COORD_ECHANGED, &f.b, OP(CHECK, "l", .flags = COORD_IF_FENCE, .fence = first));
    FAILS(COORD_ECHANGED, &f.b, OP(CHECK, "l", .flags = COORD_IF_FENCE, .fence = 0));

    assert_int_not_equal(lock(&f.a, 2, COORD_SHARED), 0);
    assert_int_equal(f.changes, changes + 3);
    assert_int_equal(lock(&f.a, 2, 0), 0);
}

TEST(a_lock_outlives_its_file_and_not_its_session)
{
    struct buffer text = {0};

    OK(&f.a, MKFILE("l"));
    uint64_t id = node_at("l").id;
    lock(&f.a, 1, 0);
    lock(&f.a, 2, 0);
    OK(&f.a, OP(REMOVE, "l"));
    OK(&f.b, {.kind = COORD_OP_LOCK, .at = id, .pid = 42});
    size_t changes = f.changes;
    end_session(&f.a, TREE_EXPIRE_SESSION);
    assert_int_equal(f.changes, changes + 1);
    tree_describe_lock(f.tree, id, f.now_ns + SECONDS(3), &text);
    assert_text(buffer_bytes(&text),
                "holder exclusive host=host pid=42 age=3.0s session=2 fence=9\n");
    buffer_free(&text);
}

TEST(a_session_ends_with_many_ephemerals)
{
    enum { EPHEMERALS = 100000 };

    for (int i = 0; i < EPHEMERALS; i++)
        OK(&f.a, MKFILE("e", .life = COORD_CLAIM, .flags = COORD_SEQUENTIAL));
    assert_int_equal(tree_usage(f.tree).ephemerals, EPHEMERALS);
    OK(&f.a, OP(LOCK, ""));
    end_session(&f.a, TREE_CLOSE_SESSION);
    assert_int_equal(tree_usage(f.tree).ephemerals, EPHEMERALS - TREE_ENDING_STEP_DEFAULT);
    FAILS(COORD_EEXPIRED, &f.a, MKFILE("late"));
    while (tree_usage(f.tree).ephemerals > 0) {
        assert_true(tree_session(f.tree, f.a.session) && tree_usage(f.tree).locks == 1);
        assert_int_equal(tree_sweep_due_ns(f.tree), 0);
        assert_int_equal(apply((struct tree_entry){.kind = TREE_SWEEP}), 0);
    }
    assert_true(!tree_session(f.tree, f.a.session) && tree_usage(f.tree).locks == 0);
    assert_true(tree_usage(f.tree).nodes == 1 && tree_usage(f.tree).used_bytes == TREE_ROW_BYTES);
    assert_true(node_at("").children == 0 && node_at("").cversion == 2 * (uint64_t)EPHEMERALS);
}

TEST(a_restore_jumps_past_what_was_handed_out)
{
    OK(&f.a, MKDIR("q"), MKFILE("e", .life = COORD_CLAIM), OP(LOCK, "e"));
    uint64_t id = node_at("e").id;
    uint64_t zxid = f.zxid;
    assert_int_equal(apply((struct tree_entry){.kind = TREE_RESTORE, .jump = 1000}), 0);
    struct tree_usage usage = tree_usage(f.tree);
    assert_int_equal(usage.sessions + usage.clients + usage.locks + usage.ephemerals, 0);
    struct node_record q = node_at("q");
    assert_false(tree_unchanged_since(f.tree, &q, zxid));

    open_session(&f.a);
    OK(&f.a, MKFILE("q/", .flags = COORD_SEQUENTIAL), MKDIR("new"),
       MKFILE("new/", .flags = COORD_SEQUENTIAL));
    assert_true(node_at("q/0000001000").id > id + UINT32_MAX && exists("new/0000000000"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(a_transaction_applies_at_most_once),
        CASE(a_forgotten_client_is_never_told_not_applied),
        CASE(unacknowledged_results_are_bounded),
        CASE(the_fullest_client_fits_a_record),
        CASE(ended_clients_share_one_budget),
        CASE(opening_twice_gives_one_session),
        CASE(a_moved_session_refuses_its_old_connection),
        CASE(registrations_are_taken_over_and_claims_are_not),
        CASE(only_what_an_expiry_removed_is_restored),
        CASE(locks_are_fair_and_fenced),
        CASE(a_lock_outlives_its_file_and_not_its_session),
        CASE(a_session_ends_with_many_ephemerals),
        CASE(a_restore_jumps_past_what_was_handed_out),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
