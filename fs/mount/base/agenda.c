#include "fs/mount/base/agenda.h"
#include "lib/base.h"

void agenda_init(struct agenda *agenda)
{
    *agenda = (struct agenda){.alarms = g_sequence_new(NULL)};
}

void agenda_destroy(struct agenda *agenda)
{
    INVARIANT(agenda->ready.length == 0 && g_sequence_is_empty(agenda->alarms));
    g_sequence_free(agenda->alarms);
}

static struct waiter *first_alarm(const struct agenda *agenda)
{
    GSequenceIter *first = g_sequence_get_begin_iter(agenda->alarms);

    return g_sequence_iter_is_end(first) ? NULL : g_sequence_get(first);
}

int64_t agenda_due_ms(const struct agenda *agenda)
{
    const struct waiter *first = first_alarm(agenda);

    return first ? first->due_ms : INT64_MAX;
}

void agenda_run(struct agenda *agenda, int64_t now_ms)
{
    while (agenda_due_ms(agenda) <= now_ms)
        waiter_wake(first_alarm(agenda));
    for (struct waiter *next; (next = g_queue_peek_head(&agenda->ready));) {
        waiter_cancel(next);
        next->resume(next);
    }
}

void waiter_init(struct waiter *waiter, struct agenda *agenda, void (*resume)(struct waiter *))
{
    *waiter = (struct waiter){.agenda = agenda, .resume = resume, .link.data = waiter};
}

static void join(struct waiter *waiter, GQueue *queue)
{
    if (waiter->queue)
        g_queue_unlink(waiter->queue, &waiter->link);
    waiter->queue = queue;
    if (queue)
        g_queue_push_tail_link(queue, &waiter->link);
}

void waiter_wait(struct waiter *waiter, struct waitlist *list)
{
    join(waiter, &list->waiters);
}

static int by_time(const void *a, const void *b, void *unused)
{
    int64_t x = ((const struct waiter *)a)->due_ms, y = ((const struct waiter *)b)->due_ms;

    (void)unused;
    return (x > y) - (x < y);
}

void waiter_wait_until(struct waiter *waiter, int64_t due_ms)
{
    g_clear_pointer(&waiter->alarm, g_sequence_remove);
    waiter->due_ms = due_ms;
    if (due_ms != INT64_MAX)
        waiter->alarm = g_sequence_insert_sorted(waiter->agenda->alarms, waiter, by_time, NULL);
}

void waiter_cancel(struct waiter *waiter)
{
    join(waiter, NULL);
    g_clear_pointer(&waiter->alarm, g_sequence_remove);
}

void waiter_wake(struct waiter *waiter)
{
    g_clear_pointer(&waiter->alarm, g_sequence_remove);
    if (waiter->queue != &waiter->agenda->ready)
        join(waiter, &waiter->agenda->ready);
}

void waitlist_wake(struct waitlist *list)
{
    while (list->waiters.head)
        waiter_wake(list->waiters.head->data);
}
