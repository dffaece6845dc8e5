/* line.c: one connection of a console: frames over a link, for a thread that waits. */
#include "server/admin/console_private.h"

#include "lib/base.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { ARRIVED_BYTES_MAX = 1 << 20 };

struct line {
    struct console *console;
    struct link *link;     /* NULL once it has ended. */
    struct buffer arrived; /* The hub's threads add to this; the rest is the caller's. */
    struct buffer input;
    size_t taken;
    char trouble[CONSOLE_TROUBLE_BYTES];
};

static int64_t settle(void *context)
{
    struct console *c = context;
    const struct line *l = c->awaited;

    if (!l)
        return INT64_MAX;
    if (l->link && l->arrived.len == 0 && clock_now_ms() < c->until_ms)
        return c->until_ms;
    c->awaited = NULL;
    sem_post(&c->wakeup);
    return INT64_MAX;
}

const struct hub_handlers console_hub_handlers = {.settle = settle};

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

struct line *line_open(struct console *c, const char *address)
{
    static const struct link_handlers handlers = {
        .opened = on_opened, .received = on_received, .closed = on_closed};
    struct line *l = allocated(calloc(1, sizeof *l));

    l->console = c;
    l->link = link_dial(c->hub, address, c->keys, &handlers, l);
    line_put(l, &(struct wire_frame){.type = WIRE_HELLO, .version = WIRE_VERSION});
    return l;
}

void line_close(struct line *l)
{
    if (l->link)
        link_close(l->link);
    buffer_free(&l->arrived);
    buffer_free(&l->input);
    free(l);
}

void line_put(struct line *l, const struct wire_frame *frame)
{
    if (l->link)
        wire_put(link_output(l->link), frame);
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
    hub_unlock(c->hub);
    TEMP_FAILURE_RETRY(sem_wait(&c->wakeup));
    hub_lock(c->hub);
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
