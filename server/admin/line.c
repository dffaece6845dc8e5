/* line.c: one connection from coordd's administrative verbs to a server, with calls that block.
 * During an upgrade some servers speak only the first version of the wire. A line that is refused
 * for its version dials again, and repeats its requests in that one. */
#include "server/admin/console_private.h"

#include "lib/base.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { ARRIVED_BYTES_MAX = 1 << 20, FALL_BACK_MS = 2000 /* For the second dial. */ };

struct line {
    struct console *console;
    struct link *link;     /* NULL once it has ended. */
    struct buffer arrived; /* The hub's threads add to this; the rest is the caller's. */
    struct buffer input;
    size_t taken;
    char address[ADDRESS_TEXT_BYTES];
    uint32_t version;
    bool may_fall_back; /* Nothing has been answered, and an old server knows all that was asked. */
    /* While may_fall_back: the requests so far, encoded in the first version. */
    struct buffer requests;
    char trouble[CONSOLE_TROUBLE_BYTES];
};

/* Wakes the caller if what it waits for has come. Otherwise returns when to look again. */
static int64_t settle(void *context)
{
    struct console *c = context;
    const struct line *l = c->awaited;

    if (c->awaits_names && !hub_is_resolving(c->hub)) {
        c->awaits_names = false;
        sem_post(&c->wakeup);
    }
    if (!l)
        return INT64_MAX;
    if (l->link && l->arrived.len == 0 && clock_now_ms() < c->until_ms)
        return c->until_ms;
    c->awaited = NULL;
    sem_post(&c->wakeup);
    return INT64_MAX;
}

/* A name can stand for several servers, and a request must reach the one that the survey chose. */
const struct hub_handlers console_hub_handlers = {.settle = settle, .keeps_to_addresses = true};

static void await_wakeup(struct console *c)
{
    hub_unlock(c->hub);
    TEMP_FAILURE_RETRY(sem_wait(&c->wakeup));
    hub_lock(c->hub);
}

void console_resolve(struct console *c)
{
    for (size_t i = 0; i < c->servers.count; i++)
        hub_resolve(c->hub, c->servers.at[i].text);
    c->awaits_names = true;
    await_wakeup(c);
}

static void on_opened(void *line, struct link *link)
{
    (void)line, (void)link;
}

static size_t on_received(void *line, struct link *link, struct bytes input)
{
    struct line *l = line;

    buffer_put(&l->arrived, input.at, input.len);
    link_pause(link, l->arrived.len > ARRIVED_BYTES_MAX);
    return input.len;
}

static void on_closed(void *line, struct link *link, const char *why)
{
    struct line *l = line;

    (void)link;
    l->link = NULL;
    snprintf(l->trouble, sizeof l->trouble, "%s", why);
}

static void dial(struct line *l, uint32_t version)
{
    static const struct link_handlers handlers = {
        .opened = on_opened, .received = on_received, .closed = on_closed};

    l->version = version;
    l->link = link_dial(l->console->hub, l->address, l->console->keys, &handlers, l);
    wire_put(link_output(l->link), &(struct wire_frame){.type = WIRE_HELLO, .version = version});
}

struct line *line_open(struct console *c, const char *address)
{
    struct line *l = allocated(calloc(1, sizeof *l));

    l->console = c;
    l->may_fall_back = true;
    snprintf(l->address, sizeof l->address, "%s", address);
    dial(l, WIRE_VERSION);
    return l;
}

static void fall_back(struct line *l)
{
    if (l->link)
        link_close(l->link);
    l->may_fall_back = false;
    l->arrived.len = l->input.len = l->taken = 0;
    l->trouble[0] = '\0';
    dial(l, WIRE_VERSION_FIRST);
    buffer_put(link_output(l->link), l->requests.at, l->requests.len);
}

void line_close(struct line *l)
{
    if (l->link)
        link_close(l->link);
    buffer_free(&l->arrived);
    buffer_free(&l->input);
    buffer_free(&l->requests);
    free(l);
}

void line_put(struct line *l, const struct wire_frame *frame)
{
    struct wire_frame versioned = *frame;

    versioned.version = l->version;
    if (l->link)
        wire_put(link_output(l->link), &versioned);
    versioned.version = WIRE_VERSION_FIRST;
    l->may_fall_back &= frame->type <= WIRE_PROPOSE; /* The last request of the first version. */
    if (l->may_fall_back)
        wire_put(&l->requests, &versioned);
}

static bool fail(struct line *l, struct bytes why)
{
    snprintf(l->trouble, sizeof l->trouble, "%.*s", (int)why.len, (const char *)why.at);
    return false;
}

static bool await_input(struct line *l, int64_t until_ms)
{
    struct console *c = l->console;

    c->awaited = l;
    c->until_ms = until_ms;
    await_wakeup(c);
    if (l->arrived.len == 0)
        return l->link && fail(l, bytes_of_text("it does not answer"));
    buffer_consume(&l->input, l->taken);
    buffer_put(&l->input, l->arrived.at, l->arrived.len);
    l->taken = l->arrived.len = 0;
    if (l->link)
        link_pause(l->link, false);
    return true;
}

bool line_take(struct line *l, struct wire_frame *frame, int64_t until_ms)
{
    for (;;) {
        struct bytes rest = buffer_bytes(&l->input);
        struct reader unread = reader_of(rest);

        reader_take(&unread, l->taken);
        int error = wire_take(&unread.rest, frame);
        if (error == -EAGAIN && await_input(l, until_ms))
            continue;
        if (error != 0)
            return error != -EAGAIN &&
                   fail(l, bytes_of_text("it speaks another protocol, or wants keys"));
        l->taken = rest.len - unread.rest.len;
        if (frame->type == WIRE_BYE && frame->error == -EPROTONOSUPPORT && l->may_fall_back) {
            fall_back(l);
            until_ms = MAX(until_ms, clock_now_ms() + FALL_BACK_MS);
            continue;
        }
        l->may_fall_back = false;
        if (frame->type == WIRE_BYE)
            return fail(l, frame->text);
        if (frame->type != WIRE_HELLO && frame->type != WIRE_WAITING)
            return true;
    }
}

const char *line_trouble(const struct line *l)
{
    return l->trouble;
}
