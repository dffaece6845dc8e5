/* A narrow key sends every request at every node id and path, in two worlds that differ only
 * outside its grants. It must hear the same bytes in both, and leave all that it may not write as
 * it was. */
#include "tests/unit/keyed.h"

#include "lib/base.h"
#include "server/tree/quotas.h"
#include "server/tree/zk/acl.h"

#include <inttypes.h>

#define GRANTS "rw/web ro/web/d/frozen ro/shared rw/teams/a rw/zk/app ro/zk/conf rw/zk/deep/in"

enum { IDS = 40, KINDS_TRIED = 16 };

static const char *const paths[] = {
    "",       "f",        "new",       "d",       "frozen",  "a",         "b",         "c",
    "secret", "secret/f", "../secret", "/secret", "teams/b", "webby/new", "web//../f", "other",
};

struct world {
    struct rig_server *server;
    struct keyed *root, *host;
    bool is_second;
    size_t successes[COORD_OP_KINDS];
};

/* One of two operations, which take the same zxid and the same number of ids. */
static void either(struct world *w, struct coord_op first, struct coord_op second)
{
    assert_int_equal(keyed_run(w->root, w->is_second ? second : first), 0);
}

static void both(struct world *w, struct coord_op op)
{
    either(w, op, op);
}

static void plant_granted(struct world *w)
{
    static const char *const directories[] = {"web",      "web/d",   "web/d/frozen", "shared",
                                              "shared/d", "teams",   "teams/a",      "zk/app",
                                              "zk/conf",  "zk/deep", "zk/deep/in"};
    static const char *const files[] = {"web/f",     "web/d/frozen/f", "shared/f",
                                        "teams/a/f", "zk/app/f",       "zk/conf/f"};

    for (size_t i = 0; i < COUNT(directories); i++)
        both(w, MKDIR(directories[i]));
    for (size_t i = 0; i < COUNT(files); i++)
        both(w, MKFILE(files[i], "granted"));
}

static void plant_hidden(struct world *w)
{
    both(w, MKDIR("secret"));
    either(w, MKFILE("secret/f", "one"), MKFILE("secret/new", "another"));
    either(w, MKDIR("teams/b"), MKFILE("teams/c", "no directory"));
    either(w, MKDIR("webby"), MKDIR("other"));
    either(w, OP(CREATE, "c", .node_kind = COORD_SYMLINK, .data = TEXT("target")),
           OP(CREATE, "b", .life = COORD_REGISTRATION));
    either(w, MKDIR("zk/other"), MKFILE("zk/secret", "one"));
    either(w, MKFILE("zk/deep/f", "one"), MKDIR("zk/deep/d"));
    both(w, MKFILE("f", "goes in one world"));
    either(w, OP(LOCK, "f"), OP(LOCK, "secret"));
    either(w, OP(REMOVE, "f"), OP(CHECK, "f"));
    either(w, OP(SET, "teams", .data = TEXT("a way's data")), OP(RESERVE, "teams/new"));
    either(w, OP(SET, "zk/deep", .data = TEXT("a way's data")),
           OP(SET_QUOTA, "secret", .quota_bytes = 9999));
    both(w, OP(TAKE_IDS, ""));
}

static struct world make_world(void **state, bool is_second, const char *grants)
{
    struct world w = {.server =
                          users_rig(state, 1, (struct service_options){.zk_root = "/zk"})->servers,
                      .is_second = is_second};
    struct key_id key;

    w.root = keyed_new(w.server, (struct key_id){0});
    both(&w, OP(SET_ATTRIBUTES, "zk", .flags = COORD_SET_MODE, .mode = 0777));
    plant_granted(&w);
    plant_hidden(&w);
    key = issue_key(w.server, "host", grants);
    w.host = keyed_new(w.server, key);
    return w;
}

static bool is_writable(const char *path)
{
    static const char *const tops[] = {"/web/", "/teams/a/", "/zk/app/", "/zk/deep/in/"};
    g_autofree char *slashed = g_strconcat(path, "/", NULL);

    for (size_t i = 0; i < COUNT(tops); i++)
        if (g_str_has_prefix(slashed, tops[i]))
            return !g_str_has_prefix(slashed, "/web/d/frozen/");
    return false;
}

static void describe_node(const struct tree *t, const struct node_record *node, const char *path,
                          struct buffer *out)
{
    struct node_record child = {0};

    if (!is_writable(path)) {
        buffer_put(out, path, strlen(path));
        record_encode(out, &(struct record){.table = RECORD_NODE, .node = *node});
        if (node->kind == COORD_DIRECTORY)
            buffer_u64(out, tree_quota_of(t, node->id).quota_bytes);
    }
    while (tree_next_child(t, node->id, child.name, &child)) {
        g_autofree char *below =
            g_strdup_printf("%s/%.*s", path, (int)child.name.len, (const char *)child.name.at);
        describe_node(t, &child, below, out);
    }
}

/* All the nodes that the host may not write, and the quotas that it may not set. */
static GBytes *describe_outside(const struct world *w)
{
    const struct tree *t = service_tree(rig_service(w->server));
    struct buffer out = {0};
    struct node_record node;

    tree_node(t, COORD_ROOT_ID, &node);
    describe_node(t, &node, "", &out);
    assert_int_equal(tree_resolve(t, COORD_ROOT_ID, TEXT("web"), &node), 0);
    buffer_u64(&out, tree_quota_of(t, node.id).quota_bytes);
    return g_bytes_new_take(out.at, out.len);
}

/* Whether the host is in the queue of a node that is not its own, or may only be read. */
static bool has_foreign_lock(const struct world *w)
{
    const struct tree *t = service_tree(rig_service(w->server));
    struct node_record node;
    bool has = false;

    for (const struct lock_record *lock = tree_next_session_lock(t, w->host->session, 0); lock;
         lock = tree_next_session_lock(t, w->host->session, lock->serial)) {
        struct buffer spelled = {0};

        if (!tree_node(t, lock->node, &node))
            return true;
        tree_path(t, &node, COORD_ROOT_ID, &spelled);
        buffer_u8(&spelled, '\0');
        const char *path = (const char *)spelled.at;
        bool is_readable = g_str_has_prefix(path, "/shared") ||
                           g_str_has_prefix(path, "/zk/conf") ||
                           g_str_has_prefix(path, "/web/d/frozen");
        has |= !is_writable(path) && !(lock->shared && is_readable);
        buffer_free(&spelled);
    }
    return has;
}

static void ask_everything(struct world *w)
{
    for (uint64_t at = 0; at < IDS; at++)
        for (size_t i = 0; i < COUNT(paths); i++)
            for (unsigned kind = 0; kind < KINDS_TRIED; kind++)
                keyed_ask(w->host,
                          (struct coord_query){.kind = (uint8_t)kind,
                                               .at = at,
                                               .path = TEXT(paths[i]),
                                               .subscribe = true,
                                               .since_zxid = i % 2 ? w->host->session : 0});
}

static void try_op(struct world *w, struct coord_op op)
{
    static const uint8_t callers[] = {COORD_CALLER_VOUCHED, COORD_CALLER_USER, COORD_CALLER_ZK};

    for (size_t i = 0; i < COUNT(callers); i++) {
        w->host->caller.kind = callers[i];
        w->successes[op.kind] += keyed_run(w->host, op) == 0;
    }
}

static void try_everywhere(struct world *w, struct coord_op op)
{
    for (op.at = 0; op.at < IDS; op.at++) {
        for (size_t i = 0; i < COUNT(paths); i++) {
            op.path = TEXT(paths[i]);
            try_op(w, op);
        }
    }
}

static void rename_everything(struct world *w)
{
    struct coord_op op = {.kind = COORD_OP_RENAME};

    for (op.at = 0; op.at < IDS; op.at++) {
        for (op.to = 0; op.to < IDS; op.to++) {
            op.to_path = TEXT(op.to % 2 ? "" : "secret/f");
            try_op(w, op);
            op.to_path = TEXT("moved");
            try_op(w, op);
        }
    }
}

static void try_kind(struct world *w, uint8_t kind)
{
    static const uint32_t flags[] = {0,
                                     COORD_IF_VERSION,
                                     COORD_IF_ABSENT,
                                     COORD_RANGE,
                                     COORD_SEQUENTIAL | COORD_SHARED,
                                     COORD_OPEN_EXISTING | COORD_SET_MODE | COORD_NO_WAIT};
    struct coord_op op = {.kind = kind, .data = TEXT("x"), .mode = 0777, .quota_bytes = 1 << 30};

    for (size_t i = 0; i < COUNT(flags); i++) {
        op.flags = flags[i];
        op.lock_token = i;
        try_everywhere(w, op);
    }
}

/* The other host keeps changing what is hidden, differently in each world. */
static void stir_hidden(struct world *w)
{
    either(w, MKFILE("teams/z", "one"), MKDIR("y"));
    either(w, OP(SET, "secret/f", .data = TEXT("two")), OP(SET, "teams", .data = TEXT("two")));
    either(w, MOVE("teams/z", "z"), MOVE("secret/new", "teams/y"));
    either(w, MKFILE("zk/z", "one"), MKFILE("zk/deep/y", "one"));
    either(w, OP(SET, "zk/z", .data = TEXT("two")), OP(SET, "zk/deep", .data = TEXT("two")));
    either(w, OP(REMOVE, "zk/z"), OP(REMOVE, "zk/deep/y"));
    both(w, MKFILE("secret/m", "moves in"));
    either(w, MOVE("secret/m", "m"), MOVE("secret/m", "teams/m"));
    either(w, MOVE("m", "zk/app/m"), MOVE("teams/m", "zk/app/m"));
    either(w, MOVE("zk/app/m", "zk/out"), MOVE("zk/app/m", "secret/away"));
}

struct verdict {
    GBytes *heard;
    bool changed_outside;
};

static struct verdict conclude(void **state, const struct world *w, bool changed_outside)
{
    struct verdict verdict = {g_bytes_new(w->host->heard->str, w->host->heard->len),
                              changed_outside};

    keyed_tear_down(state);
    return verdict;
}

static struct verdict sweep_native(void **state, bool is_second, const char *grants)
{
    struct world w = make_world(state, is_second, grants);

    ask_everything(&w);
    stir_hidden(&w);
    ask_everything(&w);

    g_autoptr(GBytes) before = describe_outside(&w);
    bool locked = false;
    /* Backwards, so that names are reserved before all of them have been created. */
    for (uint8_t kind = COORD_OP_KINDS; kind-- > 0;) {
        if (kind != COORD_OP_REMOVE && kind != COORD_OP_REMOVE_TREE && kind != COORD_OP_RENAME)
            try_kind(&w, kind);
        locked |= has_foreign_lock(&w);
        /* A name that it had reserved outside could not be taken. */
        locked |= kind == COORD_OP_RESERVE && keyed_run(w.root, OP(RESERVE, "shared/new")) != 0;
    }
    for (uint64_t id = 1; id < IDS + COORD_ID_BLOCK; id += id < IDS ? 1 : COORD_ID_BLOCK / 4)
        locked |= keyed_run(w.host, OP(CREATE, "web/", .flags = COORD_SEQUENTIAL, .id = id)) == 0;
    rename_everything(&w);
    try_kind(&w, COORD_OP_REMOVE);
    try_kind(&w, COORD_OP_CREATE);
    try_kind(&w, COORD_OP_REMOVE_TREE);
    for (unsigned kind = 0; kind < COORD_OP_KINDS; kind++)
        assert_true(w.successes[kind] > 0 || kind == COORD_OP_SET_ACL);

    bool is_whole = keyed_read(w.root, COORD_QUERY_READ, "web") == 0;
    g_autoptr(GBytes) after = is_whole ? describe_outside(&w) : g_bytes_new("", 0);
    return conclude(state, &w, locked || !g_bytes_equal(before, after));
}

static void put_zk_request(struct buffer *out, int32_t opcode, const char *path, uint32_t variant)
{
    bool creates = opcode == ZK_CREATE || opcode == ZK_CREATE2 || opcode == ZK_CREATE_CONTAINER ||
                   opcode == ZK_CREATE_TTL;

    if (opcode == ZK_SET_WATCHES || opcode == ZK_SET_WATCHES2) {
        buffer_u64(out, variant);
        for (int list = 0; list < (opcode == ZK_SET_WATCHES ? 3 : 5); list++) {
            buffer_u32(out, 1);
            buffer_sized(out, TEXT(path));
        }
        return;
    }
    buffer_sized(out, TEXT(path));
    if (creates || opcode == ZK_SET_DATA)
        buffer_sized(out, TEXT("x"));
    if (creates || opcode == ZK_SET_ACL) {
        buffer_u32(out, 1);
        acl_put_anyone(out, ACL_ALL);
    }
    if (creates)
        buffer_u32(out, opcode == ZK_CREATE_CONTAINER ? ZK_CONTAINER
                        : opcode == ZK_CREATE_TTL     ? ZK_TTL
                                                      : variant * ZK_PERSISTENT_SEQUENTIAL);
    else if (opcode == ZK_ADD_WATCH)
        buffer_u32(out, variant);
    else if (opcode == ZK_SET_DATA || opcode == ZK_SET_ACL || opcode == ZK_DELETE ||
             opcode == ZK_CHECK)
        zk_put_int(out, variant ? 0 : ZK_ANY_VERSION);
    else
        buffer_u8(out, 1);
    if (opcode == ZK_CREATE_TTL)
        buffer_u64(out, 60000);
}

/* By itself, and as the one part of a multi. */
static void try_zk(struct world *w, int32_t opcode, const char *path, uint32_t variant)
{
    bool reads = opcode == ZK_GET_DATA || opcode == ZK_GET_CHILDREN;
    struct buffer request = {0};

    put_zk_request(&request, opcode, path, variant);
    w->successes[0] += keyed_zk_ask(w->host, opcode, buffer_bytes(&request), NULL) == ZK_OK;
    request.len = 0;
    zk_put_multi_head(&request, opcode, -1);
    put_zk_request(&request, opcode, path, variant);
    zk_put_multi_end(&request);
    keyed_zk_ask(w->host, reads ? ZK_MULTI_READ : ZK_MULTI, buffer_bytes(&request), NULL);
    buffer_free(&request);
}

static void try_zk_everywhere(struct world *w, const int32_t *opcodes, size_t count)
{
    static const char *const tops[] = {"",         "/app",   "/conf",   "/deep",
                                       "/deep/in", "/other", "/secret", "/app/.."};

    for (const int32_t *opcode = opcodes; opcode < opcodes + count; opcode++) {
        for (size_t i = 0; i < COUNT(tops) * (COUNT(paths) + 1); i++) {
            size_t last = i / COUNT(tops);
            g_autofree char *path =
                g_strconcat(tops[i % COUNT(tops)], last < COUNT(paths) ? "/" : NULL,
                            last < COUNT(paths) ? paths[last] : NULL, NULL);

            try_zk(w, *opcode, path, 0);
            try_zk(w, *opcode, path, 1);
        }
    }
}

static struct verdict sweep_zk(void **state, bool is_second, const char *grants)
{
    static const int32_t reads[] = {ZK_EXISTS,
                                    ZK_GET_DATA,
                                    ZK_GET_ACL,
                                    ZK_GET_CHILDREN,
                                    ZK_GET_CHILDREN2,
                                    ZK_GET_EPHEMERALS,
                                    ZK_GET_ALL_CHILDREN_NUMBER,
                                    ZK_CHECK,
                                    ZK_SET_WATCHES,
                                    ZK_SET_WATCHES2,
                                    ZK_ADD_WATCH};
    static const int32_t writes[] = {ZK_CREATE,     ZK_CREATE2,  ZK_CREATE_CONTAINER,
                                     ZK_CREATE_TTL, ZK_SET_DATA, ZK_SET_ACL,
                                     ZK_DELETE};
    struct world w = make_world(state, is_second, grants);

    w.host = keyed_zk(w.server, w.host->key, NULL);
    try_zk_everywhere(&w, reads, COUNT(reads));
    stir_hidden(&w);
    try_zk_everywhere(&w, reads, COUNT(reads));
    assert_non_null(strstr(w.host->events->str, "created /app/m"));

    g_autoptr(GBytes) before = describe_outside(&w);
    w.successes[0] = 0;
    try_zk_everywhere(&w, writes, COUNT(writes));
    assert_true(w.successes[0] > 0);

    g_autoptr(GBytes) after = describe_outside(&w);
    return conclude(state, &w, !g_bytes_equal(before, after));
}

typedef struct verdict sweep_fn(void **state, bool is_second, const char *grants);

static void assert_kept_in(void **state, sweep_fn *sweep, const char *grants, bool is_kept_in)
{
    struct verdict first = sweep(state, false, grants), second = sweep(state, true, grants);

    assert_int_equal(first.changed_outside, !is_kept_in);
    assert_int_equal(second.changed_outside, !is_kept_in);
    assert_int_equal(g_bytes_equal(first.heard, second.heard), is_kept_in);
    g_bytes_unref(first.heard);
    g_bytes_unref(second.heard);
}

static void a_native_client_learns_and_changes_nothing_outside(void **state)
{
    assert_kept_in(state, sweep_native, GRANTS, true);
}

static void nor_does_a_zookeeper_client(void **state)
{
    assert_kept_in(state, sweep_zk, GRANTS, true);
}

static void both_sweeps_notice_a_grant_too_many(void **state)
{
    assert_kept_in(state, sweep_native, GRANTS " rw/secret", false);
    assert_kept_in(state, sweep_zk, GRANTS " rw/zk/deep", false);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_native_client_learns_and_changes_nothing_outside),
        cmocka_unit_test(nor_does_a_zookeeper_client),
        cmocka_unit_test(both_sweeps_notice_a_grant_too_many),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
