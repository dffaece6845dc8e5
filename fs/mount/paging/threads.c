/* threads.c: remembers the threads that have called lately. */
#include "fs/mount/paging/private.h"

enum { THREAD_LIFE_MS = 10000 };

void threads_init(struct threads *threads)
{
    threads->by_id = g_hash_table_new_full(g_int_hash, g_int_equal, NULL, g_free);
}

static void forget_idle(struct threads *threads, int64_t now_ms)
{
    for (struct thread *oldest; (oldest = g_queue_peek_head(&threads->by_age)) &&
                                now_ms > oldest->seen_ms + THREAD_LIFE_MS;) {
        end_retry(oldest);
        end_override(oldest);
        g_queue_unlink(&threads->by_age, &oldest->link);
        g_hash_table_remove(threads->by_id, &oldest->id);
    }
}

static struct thread *touch(struct threads *threads, pid_t id)
{
    struct thread *thread = g_hash_table_lookup(threads->by_id, &id);

    if (thread) {
        g_queue_unlink(&threads->by_age, &thread->link);
    } else {
        thread = g_new(struct thread, 1);
        *thread = (struct thread){.id = id, .link.data = thread, .override.link.data = thread};
        g_hash_table_insert(threads->by_id, &thread->id, thread);
    }
    thread->seen_ms = clock_now_ms();
    g_queue_push_tail_link(&threads->by_age, &thread->link);
    return thread;
}

struct thread *thread_of(const struct request *r)
{
    return touch(&r->mount->threads, r->caller.pid);
}

void thread_seen(struct mount *m, pid_t id)
{
    struct thread *thread = touch(&m->threads, id);

    end_override(thread);
    forget_idle(&m->threads, thread->seen_ms);
}
