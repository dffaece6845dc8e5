/* handshake.c: the thread that does a hub's TLS handshakes, one step at a time.
 * While a link is queued or in a step it counts as receiving, so nothing else touches its input. */
#include "lib/link/private.h"

#include "lib/base.h"

static void step(struct link *l)
{
    struct buffer flight = {0};
    bool is_plain = l->listener && l->handshake_steps == 1 && !tls_begins(&l->sealed_input);

    hub_suspend(l->hub);
    int error = tls_handshake(l->tls, &l->sealed_input, &flight);
    hub_resume(l->hub);
    l->is_receiving = false;
    struct bytes answer = is_plain ? l->listener->options.last_words : buffer_bytes(&flight);
    buffer_put(&l->sealed_output, answer.at, answer.len);
    buffer_free(&flight);
    if (l->state != LINK_HANDSHAKING)
        return;
    link_make_due(l);
    if (error == 0) {
        link_open(l);
    } else if (error != -EAGAIN) {
        link_transmit(l); /* The alert tells the other side why. */
        link_fail(l, tls_trouble(l->tls));
    }
}

static void *do_handshakes(void *context)
{
    struct hub *h = context;

    hub_lock(h);
    while (!h->has_ended) {
        struct link_list *queue =
            TAILQ_EMPTY(&h->urgent_handshakes) ? &h->new_handshakes : &h->urgent_handshakes;
        struct link *l = TAILQ_FIRST(queue);

        if (!l) {
            pthread_cond_wait(&h->has_handshakes, &h->mutex);
            continue;
        }
        TAILQ_REMOVE(queue, l, in_handshakes);
        if (l->state == LINK_HANDSHAKING)
            step(l);
        link_release(l);
        hub_unlock(h);
        hub_lock(h);
    }
    hub_suspend(h);
    return NULL;
}

void link_queue_handshake(struct link *l)
{
    struct hub *h = l->hub;
    bool is_between_servers = !l->listener || l->listener->options.role == TLS_ACCEPT_SERVERS;

    /* Under a crowd of callers, links between servers go first, and so do handshakes that have
     * begun. Of the others the newest is next: the oldest caller has probably given up, and served
     * in order of arrival they all would. */
    if (l->handshake_steps++ > 0 || is_between_servers)
        TAILQ_INSERT_TAIL(&h->urgent_handshakes, l, in_handshakes);
    else
        TAILQ_INSERT_HEAD(&h->new_handshakes, l, in_handshakes);
    l->is_receiving = true;
    l->users++;
    if (!h->has_handshake_thread)
        INVARIANT(pthread_create(&h->handshake_thread, NULL, do_handshakes, h) == 0);
    h->has_handshake_thread = true;
    pthread_cond_signal(&h->has_handshakes);
}
