/* agenda.h: everything that waits. A waiter sleeps on the list of the thing that it needs, until a
 * time, or both. Waking only queues the waiter, so it never runs inside the code that woke it. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

struct agenda {
    GQueue ready;
    GSequence *alarms; /* Waiters, by due_ms. */
};

struct waitlist {
    GQueue waiters;
};

struct waiter {
    struct agenda *agenda;
    void (*resume)(struct waiter *waiter);
    /* The queue that the waiter is in: a waitlist's, the agenda's `ready`, or NULL. */
    GQueue *queue;
    GList link;
    GSequenceIter *alarm;
    int64_t due_ms;
};

void agenda_init(struct agenda *agenda);
void agenda_destroy(struct agenda *agenda);

/* Resumes the waiters that have been woken or are due, and those that they wake in turn. */
void agenda_run(struct agenda *agenda, int64_t now_ms);

/* When the next alarm is due, or INT64_MAX. */
int64_t agenda_due_ms(const struct agenda *agenda);

void waiter_init(struct waiter *waiter, struct agenda *agenda, void (*resume)(struct waiter *));

/* waiter_wait() replaces the waiter's earlier list, and waiter_wait_until() its earlier time.
 * Whichever wakes the waiter first cancels the other. */
void waiter_wait(struct waiter *waiter, struct waitlist *list);
void waiter_wait_until(struct waiter *waiter, int64_t due_ms);

void waiter_wake(struct waiter *waiter);
void waiter_cancel(struct waiter *waiter);

void waitlist_wake(struct waitlist *list);
