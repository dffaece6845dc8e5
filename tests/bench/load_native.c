/* libcoord, as a mount uses it. */
#include "tests/bench/load.h"

#include <coord/client.h>

static _Thread_local bool in_handler; /* Then the client is locked already. */

static void finish(struct request *r, int error)
{
    if (error != 0 && error != -ECONNRESET)
        errx(1, "%s: %s", r->path, strerror(-error));
    in_handler = true;
    r->finished(r, error ? INTERRUPTED : DONE);
    in_handler = false;
}

static void on_result(void *context, const struct coord_result *result)
{
    finish(context, result->error);
}

static void on_answer(void *context, const struct coord_answer *answer)
{
    if (answer->error == 0 && !bytes_equal(answer->node.data, load_options.value))
        errx(1, "a read gave the wrong value");
    finish(context, answer->error);
}

static void on_event(void *context, const struct coord_event *event)
{
    (void)context, (void)event;
    load_changed();
}

static bool is_connected(struct coord_client *client)
{
    coord_client_lock(client);
    bool connected = coord_session_status(coord_client_session(client))->state == COORD_CONNECTED;
    coord_client_unlock(client);
    return connected;
}

static void *open_session(const char *hosts, double wait_seconds)
{
    static const struct coord_handlers handlers = {.event = on_event};
    char *error;
    struct coord_client *client =
        coord_client_new(&(struct coord_client_options){.servers = hosts,
                                                        .keys = load_options.keys,
                                                        .insecure = !load_options.keys,
                                                        .timeout_ms = LOAD_SESSION_MS,
                                                        .handlers = &handlers},
                         &error);

    if (!client)
        errx(1, "%s", error);
    coord_client_unlock(client);
    for (double limit = seconds_now() + wait_seconds; seconds_now() < limit; sleep_seconds(0.001))
        if (is_connected(client))
            return client;
    coord_client_close(client, 0);
    return NULL;
}

static void ask(struct coord_session *session, struct request *r)
{
    struct bytes path = bytes_of_text(r->path + 1);
    bool parent = r->operation == OP_MAKE_PARENT;

    if (r->operation == OP_GET || r->operation == OP_WATCH) {
        struct coord_query query = {
            .at = COORD_ROOT_ID, .path = path, .subscribe = r->operation == OP_WATCH};

        coord_session_query(session, &query, on_answer, r);
        return;
    }
    struct coord_op op = {
        .kind = r->operation == OP_SET ? COORD_OP_SET : COORD_OP_CREATE,
        .at = COORD_ROOT_ID,
        .path = path,
        .data = parent ? (struct bytes){0} : load_options.value,
        .node_kind = parent ? COORD_DIRECTORY : COORD_FILE,
        .life = r->operation == OP_CREATE_EPHEMERAL ? COORD_CLAIM : COORD_PERSISTENT,
        .mode = r->operation == OP_SET ? 0 : 0755,
    };
    coord_session_submit(session, &(struct coord_txn){.op_count = 1, .ops = &op}, on_result, r);
}

static void send_request(void *client, struct request *r)
{
    if (!in_handler)
        coord_client_lock(client);
    ask(coord_client_session(client), r);
    if (!in_handler)
        coord_client_unlock(client);
}

static void close_session(void *client)
{
    if (!coord_client_close(client, LOAD_SESSION_MS))
        errx(1, "the servers did not confirm the end of the session");
}

const struct protocol native_protocol = {"native", open_session, send_request, close_session};
