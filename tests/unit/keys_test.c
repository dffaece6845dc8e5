/* Keys on the rig: whose a session is, what a change of rights does, and keys bound to a user. */
#include "tests/unit/keyed.h"

#include "lib/base.h"

#define OK(k, op) assert_int_equal(keyed_run(k, op), 0)
#define FAILS(error, k, op) assert_int_equal(keyed_run(k, op), -(error))
#define NAMED(text) ((struct key_id){.name = TEXT(text)})

static struct rig_server *server;
static struct keyed *root;

static struct rig *start(void **state, size_t servers)
{
    struct rig *rig = users_rig(state, servers, (struct service_options){.zk_root = "/zk"});

    server = rig_follower(rig) ? rig_follower(rig) : rig_leader(rig);
    root = keyed_new(server, NAMED(KEY_NAME_SERVER));
    return rig;
}

static struct keyed *host(const char *name, const char *grants)
{
    return keyed_new(server, issue_key(server, name, grants));
}

static struct keyed *reconnect(const struct keyed *k)
{
    return keyed_again(server, k->key, k->client, k->session);
}

static void assert_lists(struct keyed *k, const char *path, const char *names)
{
    g_autoptr(GString) listed = g_string_new("");

    assert_int_equal(keyed_read(k, COORD_QUERY_LIST, path), 0);
    for (const struct coord_entry *e = k->answer.children;
         e < k->answer.children + k->answer.child_count; e++)
        g_string_append_printf(listed, "%s%.*s%s", listed->len ? " " : "", (int)e->name.len,
                               (const char *)e->name.at, e->has_data ? "" : "?");
    assert_string_equal(listed->str, names);
}

static void above_its_subtrees_a_key_sees_only_the_way(void **state)
{
    start(state, 1);
    struct keyed *k = host("web", "rw/teams/web rw/teams/a ro/missing/file");

    OK(root, MKDIR("teams/db"));
    OK(root, MKFILE("missing", "no directory, so no way"));
    OK(root, OP(SET, "teams", .data = TEXT("not granted")));
    assert_lists(k, "", "teams");
    assert_lists(k, "teams", "a web");
    assert_int_equal(k->answer.node.stat.children, 2);
    assert_int_equal(k->answer.node.data.len, 0);
    FAILS(EEXIST, k, MKDIR("teams"));
    FAILS(EACCES, k, MKDIR("teams/db"));
    FAILS(EACCES, k, OP(REMOVE, "teams/web"));
    FAILS(ENOENT, k, OP(REMOVE, "teams/db"));
}

static void moves_across_a_grant_are_arrivals_and_removals(void **state)
{
    start(state, 1);
    struct keyed *k = host("web", "rw/web");

    assert_lists(k, "", "web");
    assert_lists(k, "web", "");
    OK(root, MKFILE("private-name", "x"));
    OK(root, MOVE("private-name", "web/f"));
    OK(root, MOVE("web/f", "private-name"));
    OK(root, MKDIR("private-name-2"));
    OK(root, MOVE("private-name-2", "web/d"));
    keyed_listen(k);
    assert_events(k, "moved f, touched web, removed f, touched web, moved d, touched web");
    assert_null(memmem(k->heard->str, k->heard->len, "private", strlen("private")));

    OK(root, MOVE("web/d", "away")); /* No event can take all below it away. */
    assert_null(k->pipe->connection);
    assert_lists(reconnect(k), "web", "");
}

static void a_listing_is_not_unchanged_if_its_rights_are_not(void **state)
{
    start(state, 1);
    struct keyed *k = host("web", "ro/a/b/c ro/x");
    struct coord_query again = {.kind = COORD_QUERY_LIST, .at = COORD_ROOT_ID};

    OK(root, MKDIR("x"));
    OK(root, MKDIR("a"));
    OK(root, MKDIR("a/b"));
    OK(root, MKFILE("a/b/hidden", ""));
    again.since_zxid = root->result.zxid;
    again.path = TEXT("x");
    assert_int_equal(keyed_ask(k, again), 0);
    assert_true(k->answer.unchanged);
    OK(root, MOVE("a", "x/a"));
    again.path = TEXT("x/a/b");
    assert_int_equal(keyed_ask(k, again), 0);
    assert_int_equal(k->answer.child_count, 1);

    again.since_zxid = k->answer.zxid;
    grant_key(server, "web", "rw/");
    k = reconnect(k);
    again.path = TEXT("");
    assert_int_equal(keyed_ask(k, again), 0);
    assert_false(k->answer.unchanged);
}

static void a_key_creates_and_locks_only_with_ids_that_it_took(void **state)
{
    start(state, 1);
    struct keyed *k = host("web", "rw/web");

    OK(k, OP(TAKE_IDS, ""));
    uint64_t id = k->result.ops[0].stat.id;
    struct coord_op lock = {.kind = COORD_OP_LOCK, .at = id};

    FAILS(EINVAL, host("other", "rw/web"), OP(CREATE, "web/f", .id = id));
    OK(k, OP(CREATE, "web/f", .id = id));
    OK(k, OP(REMOVE, "web/f"));
    OK(k, lock);
    FAILS(ENOENT, host("other", "rw/web"), lock);
}

static void one_key_cannot_use_or_keep_or_end_the_session_of_another(void **state)
{
    struct rig *rig = start(state, 3);
    struct keyed *owner = host("owner", "rw/web rw/zk");
    struct key_id thief = issue_key(server, "thief", "rw/");
    struct keyed *zk_owner = keyed_zk(server, owner->key, NULL);

    assert_int_equal(keyed_again(server, thief, owner->client, owner->session)->refusal,
                     -COORD_EEXPIRED);
    assert_int_equal(keyed_again(server, thief, owner->client, 0)->refusal, -EBUSY);
    assert_int_not_equal(keyed_zk(server, thief, zk_owner)->refusal, 0);
    assert_int_not_equal(keyed_zk(server, (struct key_id){0}, zk_owner)->refusal, 0);
    assert_non_null(zk_owner->pipe->connection);
    assert_int_equal(keyed_zk(server, owner->key, zk_owner)->refusal, 0);
    OK(owner, OP(CREATE, "web/e", .life = COORD_CLAIM));

    rig_break(owner->pipe);
    for (int i = 0; i < 10; i++) {
        rig_break(keyed_again(server, thief, owner->client, owner->session)->pipe);
        rig_break(keyed_again(server, thief, owner->client, 0)->pipe);
        keyed_wait(rig, KEYED_TIMEOUT_MS / 5);
    }
    assert_int_equal(version_on(server, "web/e"), -1);
}

/* The holder's lease was last renewed no earlier than now. */
static void assert_lock_passes_after_the_lease(struct rig *rig, struct keyed *waiter,
                                               const struct keyed *holder)
{
    int64_t lease_ends_ms = rig->now_ms + KEYED_TIMEOUT_MS;

    while (waiter->events->len == 0) {
        assert_true(rig->now_ms < lease_ends_ms + KEYED_TIMEOUT_MS);
        assert_int_not_equal(reconnect(holder)->refusal, 0);
        assert_int_not_equal(keyed_again(server, holder->key, holder->client, 0)->refusal, 0);
        keyed_wait(rig, 100);
        keyed_listen(waiter);
    }
    assert_events(waiter, "granted ");
    assert_true(rig->now_ms >= lease_ends_ms);
}

static void a_revoked_key_is_out_at_once_and_its_lock_passes_after_its_lease(void **state)
{
    struct rig *rig = start(state, 3);
    struct keyed *k = host("web", "rw/web");

    OK(k, OP(LOCK, "web"));
    OK(root, OP(LOCK, "web"));
    revoke_key(rig_leader(rig), "web");
    assert_null(k->pipe->connection);
    assert_int_equal(reconnect(k)->refusal, -EKEYREVOKED);
    assert_int_equal(keyed_zk(server, k->key, NULL)->refusal, -ECONNRESET);
    assert_lock_passes_after_the_lease(rig, root, k);
}

static void a_write_that_is_ordered_after_a_revocation_fails(void **state)
{
    struct rig *rig = start(state, 3);
    struct keyed *k = host("web", "rw/web");

    server->cut = true; /* It takes the write before it has heard of the revocation. */
    revoke_key(rig_leader(rig), "web");
    keyed_run(k, MKFILE("web/late", ""));
    server->cut = false;
    rig_run(rig, 100);
    assert_int_equal(version_on(rig_leader(rig), "web/late"), -1);
}

static void a_narrower_grant_takes_what_is_now_outside(void **state)
{
    struct rig *rig = start(state, 3);
    struct keyed *k = host("web", "rw/web rw/old"), *holder = keyed_new(server, k->key);

    OK(holder, OP(LOCK, "old"));
    OK(k, OP(LOCK, "old"));
    OK(k, OP(LOCK, "web"));
    OK(k, OP(RESERVE, "old/name"));
    OK(k, OP(CREATE, "old/e", .life = COORD_REGISTRATION));
    OK(k, OP(CREATE, "web/e", .life = COORD_REGISTRATION));
    OK(root, OP(LOCK, "old"));
    grant_key(server, "web", "rw/web ro/old");
    assert_null(k->pipe->connection);
    k = reconnect(k);
    assert_lists(k, "old", "");
    assert_lists(k, "web", "e");
    FAILS(EACCES, k, OP(LOCK, "old"));
    OK(root, MKDIR("old/name"));
    assert_lock_passes_after_the_lease(rig, root, holder);
    FAILS(EWOULDBLOCK, root, OP(LOCK, "web", .flags = COORD_NO_WAIT));
    assert_int_equal(keyed_again(server, k->key, holder->client, 0)->refusal, 0);
}

static void a_connection_is_told_of_new_rights_and_then_nothing(void **state)
{
    start(state, 1);
    struct keyed *k = keyed_new(server, NAMED(KEY_NAME_SHARED)), *other = host("other", "ro/");

    assert_lists(k, "", "zk");
    grant_key(server, KEY_NAME_SHARED, "rw/made");
    revoke_key(server, "other");
    keyed_listen(k);
    keyed_listen(other);
    assert_int_equal(k->refusal, -EBUSY);
    assert_events(k, "");
    assert_int_equal(other->refusal, -EKEYREVOKED);
}

static void renewing_keeps_the_old_certificate_and_revoking_never_does(void **state)
{
    start(state, 1);
    struct keyed *k = host("web", "rw/web");

    OK(host("web", ""), MKFILE("web/renewed", ""));
    OK(k, MKFILE("web/undisturbed", ""));
    revoke_key(server, "web");
    assert_int_equal(
        change_key(server, "web", (struct tree_key_change){.action = TREE_KEY_GRANT}, "rw/web"),
        -EKEYREVOKED);

    struct keyed *successor = host("web", "");
    OK(successor, MKFILE("web/reissued", ""));
    assert_int_equal(keyed_new(server, k->key)->refusal, -EKEYREVOKED);
    assert_int_equal(keyed_new(server, NAMED("web"))->refusal, -EKEYREVOKED);
    assert_int_equal(keyed_again(server, successor->key, k->client, k->session)->refusal,
                     -COORD_EEXPIRED);
    assert_int_equal(keyed_new(server, (struct key_id){TEXT("web"), UINT64_MAX})->refusal, -ENOKEY);
    assert_int_equal(keyed_new(server, (struct key_id){TEXT("unknown"), 1})->refusal, -ENOKEY);
}

static void a_name_without_grants_is_the_shared_key(void **state)
{
    start(state, 1);
    struct keyed *own = keyed_new(server, NAMED("own")), *named = keyed_new(server, NAMED("named"));

    OK(own, MKDIR("d"));
    grant_key(server, "named", "ro/d");
    assert_null(named->pipe->connection);
    OK(own, MKDIR("e"));
    revoke_key(server, KEY_NAME_SHARED);
    assert_null(own->pipe->connection);
    assert_int_equal(reconnect(own)->refusal, -EKEYREVOKED);
    assert_int_equal(keyed_new(server, NAMED(KEY_NAME_SHARED))->refusal, -EKEYREVOKED);
    assert_lists(reconnect(named), "", "d");
    OK(root, MKDIR("f"));
    assert_int_equal(
        change_key(server, "typo", (struct tree_key_change){.action = TREE_KEY_REVOKE}, ""),
        -ENOKEY);
}

static void a_session_from_before_the_keys_is_bound_to_the_first_that_uses_it(void **state)
{
    start(state, 1);
    struct keyed *old = keyed_new(server, (struct key_id){0});

    grant_key(server, "own", "rw/web");
    old->key = NAMED("own");
    FAILS(EACCES, reconnect(old), MKDIR("outside"));
    old->key = NAMED(KEY_NAME_SHARED);
    assert_int_equal(reconnect(old)->refusal, -COORD_EEXPIRED);
}

static void a_server_that_trails_does_not_call_a_new_key_unknown(void **state)
{
    struct rig *rig = start(state, 3);

    server->cut = true;
    struct keyed *k = keyed_new(server, issue_key(rig_leader(rig), "web", "rw/web"));
    server->cut = false;
    rig_run(rig, 2000);
    keyed_listen(k);
    assert_null(k->pipe->connection);
    assert_int_not_equal(k->refusal, -ENOKEY);
    OK(keyed_new(server, k->key), MKFILE("web/f", ""));
}

static struct keyed *bound_host(void)
{
    struct tree_key_change alice = {TREE_KEY_GRANT, TREE_KEY_ONE_USER, .uid = 1000, .gid = 100};

    assert_int_equal(change_key(server, "alice", alice, "rw/home"), 0);
    return keyed_new(server, NAMED("alice"));
}

static void a_bound_key_writes_as_its_user_whatever_it_claims(void **state)
{
    start(state, 1);
    struct keyed *k = bound_host();

    OK(k, OP(CREATE, "home/f", .mode = 04444, .flags = COORD_SET_GID));
    assert_int_equal(k->result.ops[0].stat.uid, 1000);
    assert_int_equal(k->result.ops[0].stat.gid, 100);
    OK(k, OP(SET, "home/f", .data = TEXT("as through an open descriptor")));
    assert_int_equal(k->result.ops[0].stat.mode, 0444);
    FAILS(EPERM, k, OP(SET_ATTRIBUTES, "home/f", .flags = COORD_SET_UID));
    OK(k, MKDIR("home/d"));
    FAILS(EPERM, k, OP(SET_QUOTA, "home/d", .quota_bytes = 1));
    OK(root, OP(CREATE, "home/roots", .mode = 0644));
    FAILS(EACCES, k, OP(SET, "home/roots"));
    FAILS(EPERM, k, OP(SET_ATTRIBUTES, "home/roots", .flags = COORD_SET_MTIME));
    k->caller.kind = COORD_CALLER_ZK;
    FAILS(EACCES, k, OP(SET, "home/roots"));
    grant_key(server, "alice", "rw/");
    FAILS(EACCES, reconnect(k), OP(SET, "home/roots"));
}

static void a_bound_key_reads_only_what_its_user_may(void **state)
{
    start(state, 1);
    struct keyed *k = bound_host();

    OK(root, OP(CREATE, "home/closed", .node_kind = COORD_DIRECTORY, .mode = 0700));
    OK(root, MKFILE("home/closed/f", "secret"));
    struct coord_query by_id = {.kind = COORD_QUERY_READ, .at = root->result.ops[0].stat.id};
    OK(root, OP(CREATE, "home/private", .mode = 0600, .data = TEXT("secret")));
    OK(root, OP(CREATE, "home/team", .mode = 0640, .gid = 100));

    assert_lists(k, "home", "closed? private? team");
    assert_lists(k, "home/closed", "");
    assert_int_equal(keyed_read(k, COORD_QUERY_READ, "home/private"), -EACCES);
    assert_int_equal(keyed_ask(k, by_id), -ENOENT);
    FAILS(ENOENT, k, ((struct coord_op){.kind = COORD_OP_SET, .at = by_id.at}));
    OK(root, OP(SET, "home/private", .flags = COORD_APPEND, .data = TEXT("secret")));
    OK(root, MKFILE("home/closed/secret", ""));
    keyed_listen(k);
    assert_events(k, "written private, touched closed");
    assert_null(memmem(k->heard->str, k->heard->len, "secret", strlen("secret")));

    OK(root, OP(SET_ATTRIBUTES, "home/closed", .flags = COORD_SET_MODE, .mode = 0755));
    assert_null(k->pipe->connection);
    assert_lists(reconnect(k), "home/closed", "f secret");
}

static bool answers_word(struct key_id key, const char *word)
{
    return !strstr(keyed_zk_word(server, key, word)->heard->str, "may not ask");
}

static void only_a_key_that_reads_all_may_ask_about_other_clients(void **state)
{
    static const char *const words[] = {"stat", "cons", "dump", "wchs", "srst", "crst"};

    start(state, 1);
    struct key_id narrow = issue_key(server, "narrow", "rw/zk/app");
    struct key_id monitor = issue_key(server, "monitor", "ro/");

    for (size_t i = 0; i < COUNT(words); i++) {
        assert_false(answers_word(narrow, words[i]));
        assert_true(answers_word(monitor, words[i]));
    }
    assert_true(answers_word(narrow, "srvr"));
    revoke_key(server, "narrow");
    assert_false(answers_word(narrow, "srvr"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        KEYED_TEST(above_its_subtrees_a_key_sees_only_the_way),
        KEYED_TEST(moves_across_a_grant_are_arrivals_and_removals),
        KEYED_TEST(a_listing_is_not_unchanged_if_its_rights_are_not),
        KEYED_TEST(a_key_creates_and_locks_only_with_ids_that_it_took),
        KEYED_TEST(one_key_cannot_use_or_keep_or_end_the_session_of_another),
        KEYED_TEST(a_revoked_key_is_out_at_once_and_its_lock_passes_after_its_lease),
        KEYED_TEST(a_write_that_is_ordered_after_a_revocation_fails),
        KEYED_TEST(a_narrower_grant_takes_what_is_now_outside),
        KEYED_TEST(a_connection_is_told_of_new_rights_and_then_nothing),
        KEYED_TEST(renewing_keeps_the_old_certificate_and_revoking_never_does),
        KEYED_TEST(a_name_without_grants_is_the_shared_key),
        KEYED_TEST(a_session_from_before_the_keys_is_bound_to_the_first_that_uses_it),
        KEYED_TEST(a_server_that_trails_does_not_call_a_new_key_unknown),
        KEYED_TEST(a_bound_key_writes_as_its_user_whatever_it_claims),
        KEYED_TEST(a_bound_key_reads_only_what_its_user_may),
        KEYED_TEST(only_a_key_that_reads_all_may_ask_about_other_clients),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
