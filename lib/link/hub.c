/* hub.c: runs, and the thread that keeps their time and frees closed links.
 * nng's own timers follow the wall clock, so none is used. */
#include "lib/link/private.h"

#include "lib/base.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/timerfd.h>
#include <unistd.h>

enum { SWEEP_GRAIN_MS = 50, BREATH_NS = 50000 };

nng_aio *hub_new_aio(void (*callback)(void *), void *context)
{
    nng_aio *aio = NULL;

    (void)nng_aio_alloc(&aio, callback, context);
    return allocated(aio);
}

/* A timer that is already set for sooner is left alone: an early run costs less than a system
 * call in every run. A time that has passed means after a breath, for the mutex is not fair, and
 * runs that follow each other at once would keep input out. */
static void wake_at(struct hub *h, int64_t when_ms)
{
    if (when_ms >= h->armed_ms)
        return;

    bool has_passed = when_ms <= clock_now_ms();
    struct itimerspec breath = {.it_value.tv_nsec = BREATH_NS};

    h->armed_ms = has_passed ? INT64_MIN : when_ms;
    if (has_passed)
        INVARIANT(timerfd_settime(h->timer_fd, 0, &breath, NULL) == 0);
    else
        timer_set(h->timer_fd, when_ms);
}

void hub_sweep_at(struct hub *h, int64_t when_ms)
{
    h->sweep_ms = MIN(h->sweep_ms, when_ms);
    wake_at(h, when_ms);
}

static bool deliver_news(struct hub *h)
{
    bool delivered = false;
    struct link *l;

    TAILQ_FOREACH (l, &h->due, in_due)
        delivered |= link_deliver(l);
    return delivered;
}

void hub_send_early(struct hub *h)
{
    struct link *l;

    TAILQ_FOREACH (l, &h->due, in_due)
        link_transmit(l);
}

static void run(struct hub *h)
{
    int64_t deadline_ms = INT64_MAX;

    if (!h->is_ending) {
        deliver_news(h);
        do
            deadline_ms = h->handlers->settle(h->context);
        while (deliver_news(h));
    }
    hub_send_early(h); /* All sends come first: somebody may be waiting for them. */
    for (struct link *l; (l = TAILQ_FIRST(&h->due));) {
        link_listen(l);
        TAILQ_REMOVE(&h->due, l, in_due);
        l->is_due = false;
        link_release(l);
    }
    wake_at(h, deadline_ms);
}

static bool has_work(struct hub *h)
{
    return !h->is_ending && h->handlers->has_work && h->handlers->has_work(h->context);
}

void hub_run_and_work(struct hub *h)
{
    for (run(h); has_work(h); run(h))
        h->handlers->work(h->context);
}

static void on_work_posted(void *context)
{
    struct hub *h = context;

    hub_resume(h);
    h->is_work_posted = false;
    hub_run_and_work(h);
    hub_suspend(h);
}

void hub_resume(struct hub *h)
{
    pthread_mutex_lock(&h->mutex);
}

void hub_suspend(struct hub *h)
{
    pthread_mutex_unlock(&h->mutex);
}

void hub_lock(struct hub *h)
{
    hub_resume(h);
}

void hub_unlock(struct hub *h)
{
    run(h);
    if (has_work(h) && !h->is_work_posted) {
        h->is_work_posted = true;
        INVARIANT(nng_aio_begin(h->work_aio));
        nng_aio_finish(h->work_aio, 0);
    }
    hub_suspend(h);
}

static void sweep(struct hub *h, int64_t now_ms)
{
    struct link *l = TAILQ_FIRST(&h->timed);

    h->sweep_ms = INT64_MAX;
    while (l) {
        if (now_ms < l->deadline_ms) {
            dial_advance(l);
            hub_sweep_at(h, roundup(l->deadline_ms, SWEEP_GRAIN_MS));
            l = TAILQ_NEXT(l, in_hub);
        } else {
            link_fail(l, l->state == LINK_DIALLING ? "it does not answer"
                                                   : "the TLS handshake timed out");
            l = TAILQ_FIRST(&h->timed); /* The handler may have closed others. */
        }
    }
    for (struct listener *listener = h->listeners; listener; listener = listener->next)
        listener_retry(listener, now_ms);
}

static void *keep_time(void *context)
{
    struct hub *h = context;

    for (bool has_ended = false; !has_ended;) {
        struct link_list unused = TAILQ_HEAD_INITIALIZER(unused);
        uint64_t ticks;

        if (read(h->timer_fd, &ticks, sizeof ticks) < 0)
            INVARIANT(errno == EINTR);
        hub_lock(h);
        h->armed_ms = INT64_MAX;
        if (clock_now_ms() >= h->sweep_ms)
            sweep(h, clock_now_ms());
        wake_at(h, h->sweep_ms);
        TAILQ_CONCAT(&unused, &h->unused, in_hub);
        has_ended = h->has_ended =
            h->is_ending && TAILQ_EMPTY(&h->timed) && TAILQ_EMPTY(&h->closed);
        hub_unlock(h);
        for (struct link *l = TAILQ_FIRST(&unused), *next; l; l = next) {
            next = TAILQ_NEXT(l, in_hub);
            link_free(l);
        }
    }
    return NULL;
}

void hub_blocked_signals(sigset_t *signals)
{
    sigfillset(signals);
    sigdelset(signals, SIGSEGV); /* Blocked, a fault would kill without its handler's report. */
}

struct hub *hub_new(const struct hub_handlers *handlers, void *context)
{
    struct hub *h = allocated(malloc(sizeof *h));
    sigset_t all, before;

    /* Threads inherit the mask, and nng starts its own in its first call. Signals stay with the
     * program's threads. */
    hub_blocked_signals(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    *h = (struct hub){
        .mutex = PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP,
        .handlers = handlers,
        .context = context,
        .timed = TAILQ_HEAD_INITIALIZER(h->timed),
        .open = TAILQ_HEAD_INITIALIZER(h->open),
        .closed = TAILQ_HEAD_INITIALIZER(h->closed),
        .unused = TAILQ_HEAD_INITIALIZER(h->unused),
        .due = TAILQ_HEAD_INITIALIZER(h->due),
        .resolver = resolver_new(h, dials_take_answer),
        .timer_fd = timerfd_create(CLOCK_BOOTTIME, TFD_CLOEXEC),
        .armed_ms = INT64_MAX,
        .sweep_ms = INT64_MAX,
        .work_aio = hub_new_aio(on_work_posted, h),
        .urgent_handshakes = TAILQ_HEAD_INITIALIZER(h->urgent_handshakes),
        .new_handshakes = TAILQ_HEAD_INITIALIZER(h->new_handshakes),
        .has_handshakes = PTHREAD_COND_INITIALIZER,
    };
    INVARIANT(h->timer_fd >= 0);
    hub_lock(h);
    INVARIANT(pthread_create(&h->timer_thread, NULL, keep_time, h) == 0);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return h;
}

static void close_everything(struct hub *h)
{
    for (struct listener *listener = h->listeners; listener; listener = listener->next)
        listener_close(listener);
    for (struct link *l = TAILQ_FIRST(&h->timed), *next; l; l = next) {
        next = TAILQ_NEXT(l, in_hub);
        link_close(l);
    }
    while (!TAILQ_EMPTY(&h->open))
        link_close(TAILQ_FIRST(&h->open));
}

void hub_free(struct hub *h)
{
    hub_lock(h);
    h->is_ending = true;
    close_everything(h);
    hub_sweep_at(h, 0);
    hub_unlock(h);
    pthread_join(h->timer_thread, NULL);
    resolver_free(h->resolver);
    if (h->has_handshake_thread) {
        pthread_cond_signal(&h->has_handshakes);
        pthread_join(h->handshake_thread, NULL);
    }
    for (struct listener *listener = h->listeners, *next; listener; listener = next) {
        next = listener->next;
        listener_free(listener);
    }
    nng_aio_free(h->work_aio);
    close(h->timer_fd);
    free(h);
}
