/* links.c: framing, greeting, dialling and timeouts.
 *   L1  Two servers use one link at a time. Either may dial it, since only one may know the other.
 *   L2  All that is known of a peer lives in its link, and ends with it. */
#include "server/zab/internal.h"

#include <stdlib.h>

enum {
    SILENCES_PER_TIMEOUT = 5,
    REDIAL_MS_MIN = 20,
    REDIAL_MS_MAX = 500,
    COMPLAINT_PAUSE_MS = 60000,
    GREETING_BYTES_MAX = 1024,
    IDLE_BUFFER_BYTES_MAX = 64 << 10,
};

struct zab_link *links_find(const struct zab *z, uint32_t id)
{
    FOR_EACH_PEER (z, peer)
        if (peer->id == id)
            return peer;
    return NULL;
}

bool link_is_fresh(const struct zab *z, const struct zab_link *link, int64_t within_ms)
{
    return z->awake_ms - link->heard_ms < within_ms;
}

void links_send(struct zab *z, struct zab_link *link, struct message m)
{
    m.epoch = z->log.promise.epoch;
    message_encode(&link->out, &m);
}

void links_drop(struct zab *z, struct zab_link *link, const char *why)
{
    link->dropped = true;
    feed_end(z, link);
    if (link == z->follower.link)
        zab_look(z, why);
}

void links_complain(struct zab *z, uint32_t id, const char *what)
{
    struct complaint *oldest = z->links.complaints;

    for (struct complaint *c = oldest; c < z->links.complaints + COMPLAINTS_MAX; c++) {
        if (z->awake_ms < c->until_ms && c->id == id && strcmp(c->what, what) == 0)
            return;
        if (c->until_ms < oldest->until_ms)
            oldest = c;
    }
    if (z->awake_ms < oldest->until_ms)
        return;
    *oldest = (struct complaint){id, what, z->awake_ms + COMPLAINT_PAUSE_MS};
    log_line("refused server %" PRIu32 ": %s", id, what);
}

static void refuse(struct zab *z, struct zab_link *link, const char *why)
{
    links_complain(z, link->id, why);
    links_drop(z, link, why);
}

static struct zab_link *link_new(struct zab *z)
{
    struct zab_link *link = allocated(calloc(1, sizeof *link));
    struct hello hello = {MESSAGE_MAGIC, MESSAGE_VERSION, z->id, z->boot};
    uint32_t speaks = htobe32(z->speaks);

    link->heard_ms = z->awake_ms;
    links_send(z, link,
               (struct message){MESSAGE_HELLO, .hello = hello,
                                .payload = bytes_of(&speaks, sizeof speaks)});
    link->dropped = z->links.count == LINKS_MAX;
    if (link->dropped)
        g_ptr_array_add(z->links.refused, link);
    else
        z->links.at[z->links.count++] = link;
    return link;
}

static void link_free(struct zab_link *link)
{
    buffer_free(&link->in);
    buffer_free(&link->out);
    free(link);
}

struct zab_link *zab_link_accepted(struct zab *z, void *handle)
{
    struct zab_link *link = link_new(z);

    link->handle = handle;
    return link;
}

void zab_link_closed(struct zab *z, struct zab_link *link)
{
    link->handle = NULL;
    links_drop(z, link, "the link to it closed");
}

/* Both ends must choose alike: when they dial at once, the higher id's link stays. */
static bool supersedes(const struct zab *z, const struct zab_link *link, const struct zab_link *old)
{
    return link->boot != old->boot || link->dialled == old->dialled ||
           link->dialled == (z->id > link->id);
}

static void on_hello(struct zab *z, struct zab_link *link, const struct message *m)
{
    const struct hello *hello = &m->hello;
    struct reader payload = reader_of(m->payload);
    uint32_t speaks = reader_u32(&payload);

    if (link->dialled && hello->id != link->id) {
        refuse(z, link, "a server with another id answers at its address");
        return;
    }
    link->id = (uint32_t)hello->id;
    link->boot = hello->boot;
    link->speaks = MAX(speaks, COORD_RULES_FIRST);

    struct zab_link *old = links_find(z, link->id);
    if (hello->version != MESSAGE_VERSION) {
        refuse(z, link, "it speaks another version of the protocol");
    } else if (link->id == 0 || link->id == z->id) {
        refuse(z, link, "its id is 0 or this server's");
    } else if (old && !supersedes(z, link, old)) {
        links_drop(z, link, NULL);
    } else {
        if (old)
            links_drop(z, old, "the link to it was replaced");
        link->greeted = true;
    }
}

static void on_frame(struct zab *z, struct zab_link *link, struct bytes frame)
{
    struct message m;
    int error = message_decode(frame, &m);

    if (error == 0 && link->greeted)
        error = zab_on_message(z, link, &m);
    else if (error == 0 && m.kind == MESSAGE_HELLO && m.hello.magic == MESSAGE_MAGIC)
        on_hello(z, link, &m);
    else
        error = -EBADMSG;
    if (error != 0)
        refuse(z, link, "it broke the protocol");
}

/* Returns how much of the input is done with: its whole frames, or all if the link is dropped. */
static size_t take_frames(struct zab *z, struct zab_link *link, struct bytes input)
{
    for (struct bytes rest = input, frame; !link->dropped;) {
        int error =
            bytes_take_frame(&rest, link->greeted ? MESSAGE_BYTES_MAX : GREETING_BYTES_MAX, &frame);

        if (error == -EAGAIN)
            return input.len - rest.len;
        if (error != 0)
            refuse(z, link, "it sent an oversized frame");
        else
            on_frame(z, link, frame);
    }
    return input.len;
}

void zab_link_received(struct zab *z, struct zab_link *link, struct bytes bytes)
{
    if (bytes.len == 0)
        return;
    if (link->greeted) /* A trickle does not extend the time for a greeting. */
        link->heard_ms = z->awake_ms;
    if (link->in.len == 0) {
        size_t taken = take_frames(z, link, bytes);

        buffer_put(&link->in, bytes.at + taken, bytes.len - taken);
    } else {
        buffer_put(&link->in, bytes.at, bytes.len);
        buffer_consume(&link->in, take_frames(z, link, buffer_bytes(&link->in)));
    }
}

static void shrink_if_idle(struct buffer *b)
{
    if (b->len == 0 && b->capacity > IDLE_BUFFER_BYTES_MAX)
        buffer_free(b);
}

void links_advance(struct zab *z)
{
    for (size_t i = 0; z->ticking && i < z->links.count; i++) {
        struct zab_link *link = z->links.at[i];

        if (!link_is_fresh(z, link, (int64_t)SILENCES_PER_TIMEOUT * z->tuning.silence_ms))
            links_drop(z, link, "the link to it timed out");
        shrink_if_idle(&link->in);
        shrink_if_idle(&link->out);
    }
}

static struct dial *dial_of(struct links *links, uint32_t id)
{
    for (size_t i = 0; i < links->dial_count; i++)
        if (links->dials[i].id == id)
            return &links->dials[i];
    if (links->dial_count == DIALS_MAX) /* The table is full of former members: start it afresh. */
        links->dial_count = 0;
    links->dials[links->dial_count] = (struct dial){.id = id};
    return &links->dials[links->dial_count++];
}

static const struct zab_link *any_link_to(const struct zab *z, uint32_t id)
{
    for (size_t i = 0; i < z->links.count; i++)
        if (z->links.at[i]->id == id)
            return z->links.at[i];
    return NULL;
}

static void keep_linked(struct zab *z, const struct member *member)
{
    if (member->id == z->id || z->links.count == LINKS_MAX)
        return;
    struct dial *dial = dial_of(&z->links, member->id);
    const struct zab_link *present = any_link_to(z, member->id);

    if (present && present->state.mode != MODE_ASIDE) {
        dial->pause_ms = REDIAL_MS_MIN;
        /* The lower id waits longer, so that the two seldom dial at once. */
        dial->due_ms = z->awake_ms + dial->pause_ms * (z->id > member->id ? 1 : 2);
    } else if (!present && zab_is_due(z, dial->due_ms)) {
        struct zab_link *link = link_new(z);

        link->id = member->id;
        link->dialled = true;
        link->handle = z->driver.dial(z->driver.context, link, member->id, member->address);
        dial->pause_ms = CLAMP(2 * dial->pause_ms, REDIAL_MS_MIN, REDIAL_MS_MAX);
        dial->due_ms = z->awake_ms + dial->pause_ms;
    }
}

static void dial_members(struct zab *z)
{
    const struct members *latest = &z->roster.latest, *seeds = &z->roster.seeds;
    bool observes = members_find(latest, z->id) && !z->roster.may_stand && z->serving;

    for (uint32_t i = 0; i < latest->count; i++)
        if (!observes || latest->at[i].kind == MEMBER_VOTER)
            keep_linked(z, &latest->at[i]);
    /* After a long absence, the command line may know of servers that the log does not. */
    for (uint32_t i = 0; z->mode == MODE_LOOKING && i < seeds->count; i++)
        if (!members_find(latest, seeds->at[i].id))
            keep_linked(z, &seeds->at[i]);
}

static void close_link(struct zab *z, struct zab_link *link)
{
    if (link->handle)
        z->driver.close(z->driver.context, link->handle);
    link_free(link);
}

void links_flush(struct zab *z)
{
    struct links *links = &z->links;
    size_t kept = 0;

    while (links->refused->len > 0)
        close_link(z, g_ptr_array_steal_index_fast(links->refused, 0));
    for (size_t i = 0; i < links->count; i++) {
        if (links->at[i]->dropped)
            close_link(z, links->at[i]);
        else
            links->at[kept++] = links->at[i];
    }
    links->count = kept;
    if (z->failure == ZAB_SOUND)
        dial_members(z);
    for (size_t i = 0; i < links->count; i++) {
        struct zab_link *link = links->at[i];

        if (link->out.len > 0)
            z->driver.send(z->driver.context, link->handle, &link->out);
        link->out.len = 0;
    }
}

void links_free(struct zab *z)
{
    for (size_t i = 0; i < z->links.count; i++) {
        feed_end(z, z->links.at[i]);
        link_free(z->links.at[i]);
    }
    for (unsigned i = 0; i < z->links.refused->len; i++)
        link_free(g_ptr_array_index(z->links.refused, i));
    g_ptr_array_unref(z->links.refused);
}
