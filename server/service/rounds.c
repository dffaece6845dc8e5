/* rounds.c: renewals and syncs. A server has one question at a time with its leader, for
 * all of its clients, so the leader hears from servers and not from sessions.
 *   question  a ticket, and the sessions to renew
 *   answer    the ticket, a zxid to catch up with, and a byte for each session: 1 if it is refused
 * The leader answers after a quorum round that began once the question had come, or at once
 * if it and the asker are a quorum. */
#include "server/service/state.h"

enum { HEARTBEAT_BATCH_MS = 10 };

static bool is_wish(struct wish wish)
{
    return wish.renew || wish.sync != 0;
}

/* A later token stands for the earlier ones. */
static struct wish joined(struct wish earlier, struct wish later)
{
    return (struct wish){.sync = later.sync ? later.sync : earlier.sync,
                         .renewal = later.renewal ? later.renewal : earlier.renewal,
                         .renew = earlier.renew || later.renew};
}

static void set_wished(struct service_client *c, struct wish wish)
{
    if (!is_wish(c->wished))
        TAILQ_INSERT_TAIL(&c->service->rounds.wishing, c, in_wishing);
    c->wished = wish;
}

void rounds_wish(struct service_client *c, struct wish wish, bool urgent)
{
    INVARIANT(is_wish(wish));
    set_wished(c, joined(c->wished, wish));
    c->service->rounds.urgent |= urgent;
}

static struct wish take_asked(struct service_client *c)
{
    struct wish wish = c->asked;

    if (is_wish(wish))
        TAILQ_REMOVE(&c->service->rounds.asked, c, in_asked);
    c->asked = (struct wish){0};
    return wish;
}

static struct wish take_wished(struct service_client *c)
{
    struct wish wish = c->wished;

    if (is_wish(wish))
        TAILQ_REMOVE(&c->service->rounds.wishing, c, in_wishing);
    c->wished = (struct wish){0};
    return wish;
}

void rounds_forget(struct service_client *c)
{
    take_asked(c);
    take_wished(c);
}

void rounds_restart(struct service *s)
{
    for (struct service_client *c; (c = TAILQ_FIRST(&s->rounds.asked));)
        set_wished(c, joined(take_asked(c), c->wished));
    s->rounds.phase = ROUND_NONE;
    s->rounds.urgent = true;
}

int64_t rounds_due_ms(const struct service *s)
{
    const struct rounds *r = &s->rounds;

    if (r->phase == ROUND_CONFIRMED && zab_applied_zxid(s->zab) >= r->barrier_zxid)
        return service_now_ms(s);
    if (r->phase != ROUND_NONE || !s->serving || TAILQ_EMPTY(&r->wishing))
        return INT64_MAX;
    return r->urgent ? service_now_ms(s) : r->asked_ms + HEARTBEAT_BATCH_MS;
}

void rounds_ask(struct service *s)
{
    struct rounds *r = &s->rounds;
    size_t sessions = 0;

    if (r->phase != ROUND_NONE || rounds_due_ms(s) > service_now_ms(s))
        return;
    s->scratch.len = 0;
    buffer_u64(&s->scratch, ++r->ticket);
    for (struct service_client *c; (c = TAILQ_FIRST(&r->wishing));) {
        c->asked = take_wished(c);
        TAILQ_INSERT_TAIL(&r->asked, c, in_asked);
        if (c->asked.renew) {
            c->asked_index = sessions++;
            buffer_u64(&s->scratch, c->session);
        }
    }
    r->phase = ROUND_ASKED;
    r->urgent = false;
    r->asked_ms = service_now_ms(s);
    zab_tell_leader(s->zab, buffer_bytes(&s->scratch));
}

void rounds_on_answer(struct service *s, struct bytes message)
{
    struct rounds *r = &s->rounds;
    struct reader answer = reader_of(message);
    uint64_t ticket = reader_u64(&answer), barrier_zxid = reader_u64(&answer);

    if (answer.failed || r->phase != ROUND_ASKED || ticket != r->ticket)
        return;
    r->phase = ROUND_CONFIRMED;
    r->barrier_zxid = barrier_zxid;
    r->refused.len = 0;
    buffer_put(&r->refused, answer.rest.at, answer.rest.len);
}

void rounds_finish(struct service *s)
{
    struct rounds *r = &s->rounds;

    if (r->phase != ROUND_CONFIRMED || zab_applied_zxid(s->zab) < r->barrier_zxid)
        return;
    r->phase = ROUND_NONE;
    for (struct service_client *c; (c = TAILQ_FIRST(&r->asked));) {
        struct wish wish = take_asked(c);

        if (wish.sync != 0 && c->phase == CLIENT_OPEN && c->handlers.synced)
            c->handlers.synced(c->context, wish.sync);
        if (c->phase == CLIENT_DOUBTED)
            client_turn_away(c);
        if (!wish.renew || c->phase == CLIENT_OVER)
            continue;
        if (c->asked_index < r->refused.len && !r->refused.at[c->asked_index]) {
            client_renewed(c, wish.renewal);
        } else { /* Refused: the expiry is on its way. Ask again, in case the leader falls first. */
            wish.sync = 0;
            set_wished(c, joined(wish, c->wished));
        }
    }
    clients_end(s);
}
