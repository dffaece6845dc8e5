/* Fences, and the locks of byte ranges. */
#include "tests/unit/tree_fixture.h"

#include <inttypes.h>

enum { GRANTS_MAX = 64, OWNERS = 4, BYTES = 24 };

static struct coord_event grants[GRANTS_MAX];
static size_t grant_count;
static uint64_t last_token;

static void note_grant(void *context, const struct tree_change *change)
{
    (void)context;
    if (change->event.kind == COORD_GRANTED)
        grants[grant_count++ % GRANTS_MAX] = change->event;
}

static const struct tree_observer observer = {.changed = note_grant};

static void start(void)
{
    OK(&f.a, MKFILE("l"), MKFILE("other"));
    tree_observe(f.tree, &observer, NULL);
    grant_count = last_token = 0;
}

static uint64_t fence_of_result(void)
{
    return f.outcome.result.ops[0].fence;
}

#define RANGE(op_kind, where, owner, start, end, more_flags, token)                \
    OP(op_kind, where, .flags = COORD_RANGE | (more_flags), .lock_owner = (owner), \
       .range_start = (start), .range_end = (end), .lock_token = (token))
#define TAKE(owner, start, end, flags) RANGE(LOCK, "l", owner, start, end, flags, ++last_token)
#define FREE(owner, start, end) RANGE(UNLOCK, "l", owner, start, end, 0, 0)
#define WITHDRAW(token) RANGE(UNLOCK, "l", 0, 0, 0, 0, token)
#define AGAIN(token) RANGE(LOCK, "l", 0, 0, 0, 0, token)

static bool put_lock(void *text, const struct coord_lock *l)
{
    char word[80];
    int len = snprintf(word, sizeof word, "%" PRIu64 "%c%" PRIu64 "-%" PRIu64 "%s ", l->owner,
                       l->shared ? 'r' : 'w', l->start, l->end, l->fence ? "" : "?");

    buffer_put(text, word, (size_t)len);
    return true;
}

/* Each is its owner, r or w, its bytes, and ? if it waits. */
static void assert_locks(const char *expected)
{
    struct buffer text = {0};

    tree_each_lock(f.tree, node_at("l").id, put_lock, &text);
    assert_text(buffer_bytes(&text), expected);
    buffer_free(&text);
}

static void queue_two_readers(void)
{
    OK(&f.a, OP(LOCK, "l", .lock_token = 1), OP(LOCK, "l", .lock_token = 2, .flags = COORD_SHARED),
       OP(LOCK, "l", .lock_token = 3, .flags = COORD_SHARED));
    grant_count = 0;
    OK(&f.a, OP(UNLOCK, "l", .lock_token = 1));
    assert_int_equal(grant_count, 2);
    assert_int_equal(grants[1].zxid, f.zxid);
    for (size_t i = 0; i < grant_count; i++)
        OK(&f.b, OP(CHECK, "l", .flags = COORD_IF_FENCE, .fence = grants[i].fence));
    FAILS(COORD_ECHANGED, &f.b,
          OP(CHECK, "other", .flags = COORD_IF_FENCE, .fence = grants[0].fence));
    OK(&f.a, OP(UNLOCK, "l", .lock_token = 2), OP(UNLOCK, "l", .lock_token = 3));
}

TEST(fences_rise_across_the_raise_a_restart_and_a_restore)
{
    start();
    queue_two_readers();
    assert_int_equal(grants[0].fence, grants[1].fence);
    uint64_t last = grants[1].fence;
    raise_rules();
    queue_two_readers();
    assert_true(last < grants[0].fence && grants[0].fence < grants[1].fence);

    struct coord_op many[100];
    for (size_t i = 0; i < COUNT(many); i++)
        many[i] = (struct coord_op)TAKE(i, 0, 0, COORD_SHARED);
    assert_int_equal(run_ops(&f.a, many, COUNT(many)), 0);
    last = f.outcome.result.ops[COUNT(many) - 1].fence;
    assert_int_equal(last, fence_of_result() + COUNT(many) - 1);
    reload_tree(&observer);
    assert_int_equal(apply((struct tree_entry){.kind = TREE_RESTORE, .jump = 1}), 0);
    open_session(&f.a);
    OK(&f.a, TAKE(1, 0, 0, 0));
    assert_true(fence_of_result() > last);
}

TEST(asking_again_changes_the_pid_and_nothing_else)
{
    struct buffer text = {0};

    start();
    OK(&f.a, OP(LOCK, "l", .pid = 7));
    uint64_t fence = fence_of_result();
    OK(&f.a, OP(LOCK, "l", .pid = 8), OP(LOCK, "l"));
    assert_int_equal(fence_of_result(), fence);
    assert_int_equal(grant_count, 0);
    OK(&f.b, TAKE(1, 2, 3, COORD_SHARED), TAKE(2, 3, INT64_MAX, 0));
    tree_describe_lock(f.tree, node_at("l").id, f.now_ns, &text);
    assert_text(buffer_bytes(&text),
                "holder exclusive host=host pid=8 age=0.0s session=1 fence=5\n"
                "holder shared host=host pid=0 age=0.0s session=2 fence=7 range=2-3\n"
                "waiter exclusive host=host pid=0 age=0.0s session=2 fence=0 range=3-EOF\n");
    buffer_free(&text);
}

TEST(a_grant_replaces_splits_and_merges)
{
    start();
    OK(&f.a, TAKE(1, 0, 9, 0));
    uint64_t fence = fence_of_result();
    OK(&f.a, TAKE(1, 3, 4, COORD_SHARED), FREE(1, 7, 7));
    assert_locks("1w0-2 1w5-6 1w8-9 1r3-4 ");
    OK(&f.b, OP(CHECK, "l", .flags = COORD_IF_FENCE, .fence = fence));
    OK(&f.a, TAKE(1, 3, 7, 0), TAKE(1, 10, UINT64_MAX, 0), FREE(1, 20, UINT64_MAX));
    assert_locks("1w0-19 ");
    FAILS(EINVAL, &f.a, TAKE(1, 5, 4, 0));
    FAILS(EINVAL, &f.a, AGAIN(0));
    FAILS(EWOULDBLOCK, &f.b, TAKE(1, 19, 19, COORD_SHARED | COORD_NO_WAIT));
    OK(&f.b, OP(LOCK, "l", .flags = COORD_NO_WAIT, .lock_token = 1));
}

TEST(waiters_keep_what_they_had_and_are_granted_in_order)
{
    start();
    OK(&f.a, TAKE(1, 0, 9, COORD_SHARED), TAKE(2, 0, 9, COORD_SHARED), TAKE(2, 0, 4, 0));
    OK(&f.b, TAKE(3, 5, 9, 0));
    OK(&f.b, TAKE(4, 9, 9, COORD_SHARED));
    assert_locks("1r0-9 2r0-9 4r9-9 2w0-4? 3w5-9? ");
    reload_tree(&observer);
    OK(&f.a, FREE(1, 0, 9), FREE(2, 5, 9));
    assert_locks("2w0-4 4r9-9 3w5-9? ");
    OK(&f.a, TAKE(5, 5, 9, 0));
    OK(&f.b, FREE(4, 0, 9));
    assert_locks("2w0-4 3w5-9 5w5-9? ");
    end_session(&f.b, TREE_EXPIRE_SESSION);
    assert_locks("2w0-4 5w5-9 ");
}

TEST(a_token_reports_or_withdraws_its_request)
{
    start();
    OK(&f.a, TAKE(1, 0, 9, 0));
    OK(&f.b, TAKE(2, 0, 0, 0));
    OK(&f.b, TAKE(3, 1, 1, 0));
    OK(&f.b, AGAIN(2), WITHDRAW(3), WITHDRAW(99));
    assert_int_equal(fence_of_result() + f.outcome.result.ops[1].fence, 0);
    OK(&f.a, FREE(1, 0, 9));
    assert_true(grant_count == 1 && grants[0].lock_token == 2);
    OK(&f.b, AGAIN(2), WITHDRAW(2));
    assert_int_equal(fence_of_result(), grants[0].fence);
    assert_int_equal(f.outcome.result.ops[1].fence, grants[0].fence);
    assert_locks("2w0-0 ");
}

TEST(a_circle_of_waits_is_refused_unless_an_open_file_is_in_it)
{
    start();
    OK(&f.a, TAKE(1, 0, 0, COORD_SHARED), TAKE(9, 0, 0, COORD_SHARED), TAKE(2, 1, 1, 0));
    OK(&f.b, RANGE(LOCK, "other", 1, 0, 0, 0, ++last_token));
    OK(&f.a, RANGE(LOCK, "other", 2, 0, 0, 0, ++last_token));
    OK(&f.a, TAKE(9, 1, 1, 0));
    FAILS(EDEADLK, &f.b, TAKE(1, 0, 0, 0));
    OK(&f.b, TAKE(1, 0, 0, COORD_OPEN_FILE_LOCK));
    OK(&f.a, RANGE(LOCK, "other", 1, 0, 0, 0, ++last_token));
    assert_int_equal(grant_count, 0);
}

/* With a cost that grew with the number of ranges, this would take minutes. */
TEST(a_session_has_a_bounded_number_of_ranges)
{
    start();
    for (uint64_t i = 0; i < COORD_SESSION_RANGES_MAX; i++)
        OK(&f.a, TAKE(i % 1000, 4 * i, 4 * i + 2, i % 2 ? COORD_SHARED : 0));
    FAILS(ENOLCK, &f.a, TAKE(1, 3, 3, 0));
    FAILS(ENOLCK, &f.a, TAKE(1, 0, 0, 0));
    FAILS(ENOLCK, &f.a, FREE(0, 1, 1));
    OK(&f.a, TAKE(0, 3, 3, 0), FREE(0, 0, 0));
    OK(&f.b, TAKE(0, 0, 0, 0));
    for (uint64_t owner = 0; owner < 1000; owner++)
        OK(&f.a, FREE(owner, 0, UINT64_MAX));
    assert_locks("0w0-0 ");
}

/* The same rules, byte by byte. A mode is 0, 'r' or 'w'. */
static struct {
    char held[OWNERS][BYTES];
    struct coord_op waits[GRANTS_MAX];
    size_t wait_count;
} model;

static char mode_of(const struct coord_op *op)
{
    if (op->kind == COORD_OP_UNLOCK)
        return 0;
    return op->flags & COORD_SHARED ? 'r' : 'w';
}

static bool model_takes(const struct coord_op *op)
{
    for (uint64_t owner = 0; owner < OWNERS; owner++)
        for (uint64_t i = op->range_start; owner != op->lock_owner && i <= op->range_end; i++)
            if (mode_of(op) && model.held[owner][i] &&
                (mode_of(op) == 'w' || model.held[owner][i] == 'w'))
                return false;
    memset(&model.held[op->lock_owner][op->range_start], mode_of(op),
           op->range_end - op->range_start + 1);
    return true;
}

static void expect_grants(void)
{
    size_t granted = 0;

    for (size_t i = 0; i < model.wait_count;) {
        if (!model_takes(&model.waits[i++]))
            continue;
        assert_true(granted < grant_count);
        assert_int_equal(grants[granted++].lock_token, model.waits[i - 1].lock_token);
        memmove(&model.waits[i - 1], &model.waits[i],
                (model.wait_count-- - i) * sizeof *model.waits);
        i = 0;
    }
    assert_int_equal(granted, grant_count);
    grant_count = 0;
}

static bool compare_with_model(void *bytes_seen, const struct coord_lock *l)
{
    const char *held = model.held[l->owner];
    char mode = l->shared ? 'r' : 'w';

    if (l->fence == 0)
        return false;
    for (uint64_t i = l->start; i <= l->end; i++)
        assert_int_equal(held[i], mode);
    assert_true((l->start == 0 || held[l->start - 1] != mode) &&
                (l->end == BYTES - 1 || held[l->end + 1] != mode));
    *(uint64_t *)bytes_seen += l->end - l->start + 1;
    return true;
}

static void expect_holders(void)
{
    uint64_t seen = 0;

    tree_each_lock(f.tree, node_at("l").id, compare_with_model, &seen);
    for (size_t owner = 0; owner < OWNERS; owner++)
        for (size_t i = 0; i < BYTES; i++)
            seen -= model.held[owner][i] != 0;
    assert_int_equal(seen, 0);
}

TEST(random_requests_agree_with_a_model)
{
    start();
    srand48(1);
    for (int i = 0; i < 30000; i++) {
        struct coord_op op = TAKE(below(OWNERS), 0, 0, COORD_OPEN_FILE_LOCK);
        struct coord_lock blocker;

        op.range_start = below(BYTES);
        op.range_end =
            op.range_start + below(below(2) ? 1 + (BYTES - 1 - (unsigned)op.range_start) / 4
                                            : BYTES - (unsigned)op.range_start);
        op.flags |= below(2) ? COORD_SHARED : 0;
        op.flags |= model.wait_count > 8 ? COORD_NO_WAIT : 0;
        if (below(3) == 0)
            op = (struct coord_op)FREE(op.lock_owner, op.range_start, op.range_end);
        bool taken = model_takes(&op);
        if (op.kind == COORD_OP_LOCK)
            assert_int_equal(
                tree_range_blocker(f.tree, f.a.session, node_at("l").id, &op, &blocker), !taken);
        assert_int_equal(RUN(&f.a, op), !taken && op.flags & COORD_NO_WAIT ? -EWOULDBLOCK : 0);
        if (!taken && !(op.flags & COORD_NO_WAIT))
            model.waits[model.wait_count++] = op;
        expect_grants();
        expect_holders();
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIRST_RULES_CASE(fences_rise_across_the_raise_a_restart_and_a_restore),
        CASE(asking_again_changes_the_pid_and_nothing_else),
        CASE(a_grant_replaces_splits_and_merges),
        CASE(waiters_keep_what_they_had_and_are_granted_in_order),
        CASE(a_token_reports_or_withdraws_its_request),
        CASE(a_circle_of_waits_is_refused_unless_an_open_file_is_in_it),
        CASE(a_session_has_a_bounded_number_of_ranges),
        CASE(random_requests_agree_with_a_model),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
