/* sessions.c: `coordd sessions` and `coordd expire`. */
#include "lib/base.h"
#include "lib/text.h"
#include "server/admin/console.h"
#include "server/admin/row.h"
#include "server/admin/verbs.h"

#include <glib.h>
#include <stdlib.h>

enum { DECIMAL = 10, HEXADECIMAL = 16 };

struct session_list {
    GArray *sessions;    /* struct wire_session, in the order of their ids. */
    GStringChunk *texts; /* The strings that the sessions point to. */
};

static bool add_session(void *context, const struct wire_frame *frame)
{
    struct session_list *list = context;

    if (frame->type != WIRE_SESSION)
        return true;
    struct wire_session s = {
        .id = frame->session.id,
        .ephemerals = frame->session.ephemerals,
        .locks = frame->session.locks,
        .timeout_ms = frame->session.timeout_ms,
        .host = row_keep(list->texts, frame->session.host),
        .key = row_keep(list->texts, frame->session.key),
    };
    g_array_append_val(list->sessions, s);
    return true;
}

static int compare_ids(const void *a, const void *b)
{
    uint64_t first = ((const struct wire_session *)a)->id,
             second = ((const struct wire_session *)b)->id;

    return (first > second) - (first < second);
}

/* A client that has moved may leave a silent connection behind, so the latest heartbeat wins. */
static bool add_contact(void *context, const struct wire_frame *frame)
{
    struct session_list *list = context;
    const struct wire_session *news = &frame->session;
    guint index;

    if (frame->type != WIRE_SESSION || !news->has_heartbeat ||
        !g_array_binary_search(list->sessions, news, compare_ids, &index))
        return true;
    struct wire_session *s = &g_array_index(list->sessions, struct wire_session, index);
    if (s->server != 0 && (news->server == 0 || news->heartbeat_ms > s->heartbeat_ms))
        return true;
    s->has_heartbeat = true;
    s->heartbeat_ms = news->heartbeat_ms;
    s->server = news->server;
    s->address = row_keep(list->texts, news->address);
    s->release = row_keep(list->texts, news->release);
    s->key = row_keep(list->texts, news->key);
    return true;
}

static void print_session(struct row *row, const struct wire_session *s)
{
    row_number(row, "session", s->id);
    row_text(row, "host", s->host);
    row_seconds(row, "timeout", s->timeout_ms);
    row_number(row, "locks", s->locks);
    row_number(row, "ephemerals", s->ephemerals);
    row_text(row, "address", s->address);
    row_text(row, "key", s->key);
    row_text(row, "version", s->release);
    if (s->server != 0)
        row_number(row, "server", s->server);
    else
        row_unknown(row, "server");
    if (s->has_heartbeat)
        row_seconds(row, "heartbeat", s->heartbeat_ms);
    else
        row_unknown(row, "heartbeat");
    row_end(row);
}

/* Any server has the list, but each knows only its own clients' connections. */
static int sessions(struct console *console, const struct command *command)
{
    g_autoptr(GArray) all = g_array_new(FALSE, FALSE, sizeof(struct wire_session));
    g_autoptr(GStringChunk) texts = g_string_chunk_new(ROW_TEXTS_BYTES);
    struct session_list list = {all, texts};
    struct console_request request = {
        .frame.type = WIRE_ASK_SESSIONS, .take = add_session, .context = &list};
    struct row row = {.json = command->flags[FLAG_JSON]};
    int status = console_ask(console, &request);

    if (status != EXIT_SUCCESS)
        return status;
    request.take = add_contact;
    console_ask_each(console, &request);
    for (guint i = 0; i < all->len; i++)
        print_session(&row, &g_array_index(all, struct wire_session, i));
    return EXIT_SUCCESS;
}

int run_sessions(const struct command *command)
{
    return console_run(command, sessions);
}

static int expire(struct console *console, const struct command *command)
{
    struct console_request request = {.frame.type = WIRE_EXPIRE};
    bool is_hex = g_str_has_prefix(command->operand, "0x");

    if (!g_ascii_string_to_unsigned(command->operand + (is_hex ? 2 : 0),
                                    is_hex ? HEXADECIMAL : DECIMAL, 1, UINT64_MAX,
                                    &request.frame.number, NULL))
        return command_fail(EXIT_USAGE, text_format("'%s' is no session's id: see coordd sessions",
                                                    command->operand));
    return console_ask(console, &request);
}

int run_expire(const struct command *command)
{
    return console_run(command, expire);
}
