#include "tests/unit/rig_user.h"

#include "lib/base.h"

static GSList *users;

static void note(struct user *u, char letter, int error)
{
    g_string_append_c(u->story, error ? '!' : letter);
    u->error = error;
}

static void on_connected(void *context)
{
    struct user *u = context;

    g_string_append_c(u->story, 'C');
    if (!u->holds_back)
        coord_session_resume(u->session);
}

static void on_disconnected(void *context)
{
    g_string_append_c(((struct user *)context)->story, 'D');
}

static void on_expired(void *context)
{
    g_string_append_c(((struct user *)context)->story, 'X');
}

static void on_event(void *context, const struct coord_event *event)
{
    ((struct user *)context)->fence = event->fence;
    note(context, 'e', 0);
}

static void on_result(void *context, const struct coord_result *result)
{
    struct user *u = context;

    note(u, 'r', result->error);
    if (result->op_count > 0)
        u->stat = result->ops[0].stat;
}

static void on_synced(void *context, const struct coord_result *result)
{
    note(context, 's', result->error);
}

static void on_answer(void *context, const struct coord_answer *answer)
{
    struct user *u = context;

    u->children += answer->child_count;
    u->pages++;
    u->lock_count = answer->lock_count;
    if (answer->lock_count > 0)
        u->lock = answer->locks[answer->lock_count - 1];
    u->stat = answer->node.stat;
    u->unchanged = answer->unchanged;
    if (answer->cursor.len > 0)
        user_query(u, (struct coord_query){
                          .kind = COORD_QUERY_LIST, .at = u->stat.id, .cursor = answer->cursor});
    else
        note(u, 'a', answer->error);
}

static void keep_quiet(const char *line)
{
    if (strstr(line, "invariant"))
        print_error("%s\n", line);
}

struct rig *users_rig(void **state, size_t servers, struct service_options options)
{
    log_sink = keep_quiet;
    return *state = rig_new(servers, options);
}

struct rig *users_rig_with_old_server(void **state, size_t servers)
{
    log_sink = keep_quiet;
    return *state = rig_new_with_old_server(servers);
}

int users_tear_down(void **state)
{
    for (GSList *u = users; u; u = u->next)
        g_string_free(((struct user *)u->data)->story, true);
    g_clear_slist(&users, g_free);
    rig_free(*state);
    return 0;
}

struct user *user_new(struct rig_server *server, uint32_t timeout_ms)
{
    static const struct coord_handlers handlers = {.connected = on_connected,
                                                   .disconnected = on_disconnected,
                                                   .expired = on_expired,
                                                   .event = on_event};
    struct user *u = g_new0(struct user, 1);

    users = g_slist_prepend(users, u);
    u->rig = server->rig;
    u->story = g_string_new("");
    u->client = rig_client(server, timeout_ms, &handlers, u);
    u->session = u->client->session;
    u->status = coord_session_status(u->session);
    rig_run(u->rig, 0);
    assert_story(u, "C");
    return u;
}

struct coord_call *user_submit(struct user *u, struct coord_op op)
{
    op.at = COORD_ROOT_ID;
    return coord_session_submit(u->session, &(struct coord_txn){.op_count = 1, .ops = &op},
                                on_result, u);
}

struct coord_call *user_create(struct user *u, const char *path, enum coord_life life)
{
    return user_submit(u, (struct coord_op){.kind = COORD_OP_CREATE,
                                            .path = bytes_of_text(path),
                                            .life = (uint8_t)life,
                                            .mode = 0644});
}

struct coord_call *user_set(struct user *u, const char *path, size_t len)
{
    static uint8_t zeroes[COORD_TXN_BYTES_MAX];

    return user_submit(u, (struct coord_op){.kind = COORD_OP_SET,
                                            .path = bytes_of_text(path),
                                            .data = bytes_of(zeroes, len)});
}

void user_query(struct user *u, struct coord_query query)
{
    query.at = query.at ? query.at : COORD_ROOT_ID;
    coord_session_query(u->session, &query, on_answer, u);
}

void user_subscribe(struct user *u, const char *path)
{
    user_query(u, (struct coord_query){.path = bytes_of_text(path), .subscribe = true});
    rig_run(u->rig, 0);
    assert_int_equal(u->error, 0);
    g_string_truncate(u->story, 0);
}

void user_sync(struct user *u)
{
    coord_session_sync(u->session, on_synced, u);
}

size_t user_count(const struct user *u, char letter)
{
    size_t count = 0;

    for (const char *c = u->story->str; *c; c++)
        count += *c == letter;
    return count;
}

int64_t version_on(const struct rig_server *server, const char *path)
{
    struct node_record node;

    if (tree_resolve(service_tree(rig_service(server)), COORD_ROOT_ID, bytes_of_text(path), &node))
        return -1;
    return (int64_t)node.version;
}
