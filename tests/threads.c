/* Linked into coordfs under ThreadSanitizer only. GLib's locks are bare futexes, which it cannot
 * see, so this tells it that handing a job to a pool comes before the job's start. */
#include <glib.h>

void __tsan_acquire(void *address);
void __tsan_release(void *address);
typeof(g_thread_pool_new) __real_g_thread_pool_new, __wrap_g_thread_pool_new;
typeof(g_thread_pool_push) __real_g_thread_pool_push, __wrap_g_thread_pool_push;

struct work {
    GFunc run;
    void *context;
};

static void run_job(void *job, void *pool_work)
{
    const struct work *work = pool_work;

    __tsan_acquire(job);
    work->run(job, work->context);
}

GThreadPool *__wrap_g_thread_pool_new(GFunc run, void *context, int threads, gboolean exclusive,
                                      GError **error)
{
    struct work work = {run, context};

    return __real_g_thread_pool_new(run_job, g_memdup2(&work, sizeof work), threads, exclusive,
                                    error);
}

gboolean __wrap_g_thread_pool_push(GThreadPool *pool, void *job, GError **error)
{
    __tsan_release(job);
    return __real_g_thread_pool_push(pool, job, error);
}
