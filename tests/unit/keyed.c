#include "tests/unit/keyed.h"

#include "lib/codec/node_codec.h"
#include "server/native/native.h"
#include "server/zk/zk.h"

static GPtrArray *all;
static struct zk_port *port;

static void keyed_free(void *keyed)
{
    struct keyed *k = keyed;

    g_string_free(k->events, true);
    g_string_free(k->heard, true);
    buffer_free(&k->input);
    buffer_free(&k->scratch);
    g_free(k);
}

int keyed_tear_down(void **state)
{
    users_tear_down(state);
    g_clear_pointer(&all, g_ptr_array_unref);
    g_clear_pointer(&port, zk_port_free);
    return 0;
}

static struct keyed *connect_with(struct rig_server *server, const struct front_end *front_end,
                                  struct key_id key)
{
    struct keyed *k = g_new0(struct keyed, 1);

    *k = (struct keyed){.key = key, .events = g_string_new(""), .heard = g_string_new("")};
    k->pipe =
        rig_connect_as(server, (struct connection_options){.front_end = front_end, .key = key});
    if (!all)
        all = g_ptr_array_new_with_free_func(keyed_free);
    g_ptr_array_add(all, k);
    return k;
}

int change_key(struct rig_server *server, const char *name, struct tree_key_change change,
               const char *grants)
{
    struct rig_pipe *pipe = rig_connect(server, &native_front_end, true);
    g_auto(GStrv) words = g_strsplit(grants, " ", 0);
    struct buffer encoded = {0}, entry = {0};
    struct wire_frame done;

    for (char **word = words; *word; word++)
        key_grant_put(&encoded, (struct key_grant){(*word)[1] == 'w' ? KEY_WRITE : KEY_READ,
                                                   TEXT(*word + 2)});
    change.grants = buffer_bytes(&encoded);
    tree_entry_encode(
        &entry,
        &(struct tree_entry){.kind = TREE_SET_KEY, .key.name = TEXT(name), .key_change = change});
    wire_put(&pipe->to_server, &(struct wire_frame){.type = WIRE_HELLO, .version = WIRE_VERSION});
    wire_put(&pipe->to_server,
             &(struct wire_frame){.type = WIRE_PROPOSE, .payload = buffer_bytes(&entry)});
    buffer_free(&encoded);
    buffer_free(&entry);
    rig_run(server->rig, 0);
    assert_int_equal(wire_take(&(struct bytes){pipe->from_server.at, pipe->from_server.len}, &done),
                     0);
    assert_int_equal(done.type, WIRE_DONE);
    rig_break(pipe);
    return done.error;
}

struct key_id issue_key(struct rig_server *server, const char *name, const char *grants)
{
    assert_int_equal(
        change_key(server, name, (struct tree_key_change){.action = TREE_KEY_ISSUE}, grants), 0);
    return (struct key_id){TEXT(name),
                           tree_key(service_tree(rig_service(server)), TEXT(name))->lineage};
}

void grant_key(struct rig_server *server, const char *name, const char *grants)
{
    assert_int_equal(
        change_key(server, name, (struct tree_key_change){.action = TREE_KEY_GRANT}, grants), 0);
}

void revoke_key(struct rig_server *server, const char *name)
{
    assert_int_equal(
        change_key(server, name, (struct tree_key_change){.action = TREE_KEY_REVOKE}, ""), 0);
}

static struct bytes take_input(struct keyed *k)
{
    rig_run(k->pipe->server->rig, 0);
    k->input.len = 0;
    buffer_put(&k->input, k->pipe->from_server.at, k->pipe->from_server.len);
    k->pipe->from_server.len = 0;
    return buffer_bytes(&k->input);
}

static void hear(struct keyed *k, struct bytes bytes)
{
    g_string_append_len(k->heard, (const char *)bytes.at, (gssize)bytes.len);
}

static void note_event(struct keyed *k, const char *kind, struct bytes name)
{
    g_string_append_printf(k->events, "%s%s %.*s", k->events->len ? ", " : "", kind, (int)name.len,
                           name.len ? (const char *)name.at : "");
}

static void take_event(struct keyed *k, struct bytes payload)
{
    static const char *const kinds[] = {"created", "written", "appended", "attributed",
                                        "removed", "moved",   "touched",  "granted"};
    struct reader r = reader_of(payload);
    struct coord_event event;

    coord_event_decode(&r, &event);
    assert_int_equal(reader_finish(&r), 0);
    note_event(k, kinds[event.kind], event.entry.name);
}

void keyed_listen(struct keyed *k)
{
    struct wire_frame frame;

    for (struct bytes rest = take_input(k); rest.len > 0;) {
        assert_int_equal(wire_take(&rest, &frame), 0);
        if (frame.type != WIRE_MEMBERS)
            hear(k, frame.payload);
        if (frame.type == WIRE_OPENED)
            k->session = frame.session_id;
        else if (frame.type == WIRE_BYE || frame.type == WIRE_ENDED)
            k->refusal = frame.type == WIRE_BYE ? frame.error : -COORD_EEXPIRED;
        else if (frame.type == WIRE_EVENT)
            take_event(k, frame.payload);
        else if (frame.type == WIRE_RESULT)
            assert_int_equal(coord_result_decode(frame.payload, &k->scratch, &k->result), 0);
        else if (frame.type == WIRE_ANSWER)
            assert_int_equal(wire_answer_decode(frame.payload, &k->scratch, &k->answer), 0);
    }
}

struct keyed *keyed_again(struct rig_server *server, struct key_id key, uint64_t client,
                          uint64_t session)
{
    struct keyed *k = connect_with(server, &native_front_end, key);
    struct wire_open open = {
        .client = client, .session = session, .timeout_ms = KEYED_TIMEOUT_MS, .host = key.name};

    k->client = client;
    k->number = service_zxid(rig_service(server)); /* Past any that the client has used. */
    wire_put(&k->pipe->to_server,
             &(struct wire_frame){.type = WIRE_HELLO, .version = WIRE_VERSION});
    wire_put(&k->pipe->to_server, &(struct wire_frame){.type = WIRE_OPEN, .open = open});
    keyed_listen(k);
    return k;
}

struct keyed *keyed_new(struct rig_server *server, struct key_id key)
{
    return keyed_again(server, key, server->rig->pipes->len + 1, 0);
}

int keyed_run(struct keyed *k, struct coord_op op)
{
    struct buffer *out = &k->pipe->to_server;
    size_t opened = wire_begin(out, &(struct wire_frame){.type = WIRE_TXN,
                                                         .session_id = k->session,
                                                         .number = k->number + 1,
                                                         .acknowledged = k->number});

    k->number++;
    coord_txn_encode(out, &(struct coord_txn){k->caller, 1, &op});
    buffer_close_sized(out, opened);
    k->result.error = -ECONNRESET;
    keyed_listen(k);
    return k->result.error;
}

int keyed_ask(struct keyed *k, struct coord_query query)
{
    wire_put(&k->pipe->to_server, &(struct wire_frame){.type = WIRE_QUERY, .query = query});
    k->answer.error = -ECONNRESET;
    keyed_listen(k);
    return k->answer.error;
}

int keyed_read(struct keyed *k, uint8_t kind, const char *path)
{
    return keyed_ask(k,
                     (struct coord_query){
                         .kind = kind, .at = COORD_ROOT_ID, .path = TEXT(path), .subscribe = true});
}

void keyed_wait(struct rig *rig, int64_t ms)
{
    for (const int64_t step_ms = 100; ms > 0; ms -= step_ms) {
        for (guint i = 0; i < all->len; i++) {
            struct keyed *k = all->pdata[i];

            if (k->client && k->session && k->pipe->connection)
                wire_put(&k->pipe->to_server, &(struct wire_frame){.type = WIRE_PING, .number = 1});
        }
        rig_run(rig, step_ms);
    }
}

static struct keyed *connect_zk(struct rig_server *server, struct key_id key)
{
    if (!port)
        port = zk_port_new(&(struct zk_port_options){0}, 0);
    return connect_with(server, zk_port_front_end(port), key);
}

struct keyed *keyed_zk(struct rig_server *server, struct key_id key, const struct keyed *former)
{
    struct keyed *k = connect_zk(server, key);
    struct zk_connect connect = {.timeout_ms = KEYED_TIMEOUT_MS};
    struct bytes frame;

    if (former) {
        connect.session = former->session;
        connect.password = bytes_of(former->password, sizeof former->password);
    }
    zk_put_connect(&k->pipe->to_server, &connect, true);
    struct bytes input = take_input(k);
    if (bytes_take_frame(&input, SIZE_MAX, &frame) != 0) {
        k->refusal = -ECONNRESET;
        return k;
    }
    assert_int_equal(zk_take_connect(frame, &connect, false), 0);
    k->refusal = connect.timeout_ms ? 0 : -COORD_EEXPIRED;
    k->session = connect.session;
    memcpy(k->password, connect.password.at, sizeof k->password);
    return k;
}

/* Returns the error of the last reply. */
static enum zk_error take_zk_frames(struct keyed *k, struct reader *body)
{
    static const char *const kinds[] = {"", "created", "deleted", "written", "children"};
    enum zk_error error = ZK_SESSION_EXPIRED;
    struct bytes frame;

    for (struct bytes input = take_input(k); bytes_take_frame(&input, SIZE_MAX, &frame) == 0;) {
        struct reader r = reader_of(frame);
        bool is_event = zk_take_int(&r) == ZK_XID_EVENT;

        hear(k, frame);
        reader_u64(&r);
        enum zk_error said = zk_take_int(&r);
        if (is_event) {
            const char *kind = kinds[zk_take_int(&r)];
            zk_take_int(&r);
            note_event(k, kind, reader_sized(&r));
            continue;
        }
        error = said;
        if (body)
            *body = r;
    }
    return error;
}

void keyed_zk_listen(struct keyed *k)
{
    take_zk_frames(k, NULL);
}

enum zk_error keyed_zk_ask(struct keyed *k, int32_t opcode, struct bytes request,
                           struct reader *body)
{
    struct buffer *out = &k->pipe->to_server;
    size_t opened = buffer_open_sized(out);

    zk_put_int(out, (int32_t)++k->number);
    zk_put_int(out, opcode);
    buffer_put(out, request.at, request.len);
    buffer_close_sized(out, opened);
    return take_zk_frames(k, body);
}

struct keyed *keyed_zk_word(struct rig_server *server, struct key_id key, const char *word)
{
    struct keyed *k = connect_zk(server, key);

    buffer_put(&k->pipe->to_server, word, strlen(word));
    hear(k, take_input(k));
    return k;
}
