/* nng has no option for this, so coordd defines the epoll_wait() that its poller calls. */
#include "server/daemon/poller.h"

#include "lib/base.h"
#include "server/daemon/metrics.h"

#include <sched.h>
#include <stdatomic.h>
#include <sys/epoll.h>

enum {
    AWAKE_NS = 300000,
    CLOSE_INPUTS_MIN = 16, /* More than the answers to one heartbeat. */
    BUSY_WORK = 16,
    BUSY_REST_NS = 10000000,
    /* A thread that yields may lose a whole time slice, where a sleeper would have been let in. */
    CROWDED_YIELD_NS = 1000000,
    CROWDED_REST_FACTOR = 20,
};

static _Atomic int64_t resting_until_ns;

static void rest_for(int64_t ns)
{
    int64_t until_ns = metrics_now_ns() + ns;

    if (until_ns > resting_until_ns)
        resting_until_ns = until_ns;
}

void poller_note_load(uint64_t work)
{
    if (work >= BUSY_WORK)
        rest_for(BUSY_REST_NS);
}

/* Returns 0 when it is time to sleep. */
static int poll_awake(int poller, struct epoll_event *events, int most, int64_t began_ns)
{
    for (int64_t now_ns = began_ns; now_ns < began_ns + AWAKE_NS && now_ns >= resting_until_ns;) {
        int64_t before_ns = now_ns;

        sched_yield(); /* First of all to the thread that has just been given the last input. */
        now_ns = metrics_now_ns();
        if (now_ns - before_ns > CROWDED_YIELD_NS)
            rest_for(CROWDED_REST_FACTOR * (now_ns - before_ns));
        int count = epoll_pwait(poller, events, most, 0, NULL);
        if (count != 0)
            return count;
    }
    return 0;
}

int epoll_wait(int epfd, struct epoll_event *events, int maxevents, int timeout)
{
    static _Thread_local unsigned close_inputs; /* In a row, each within AWAKE_NS of the last. */
    int64_t began_ns = metrics_now_ns();
    bool stays_awake = timeout < 0 && close_inputs == CLOSE_INPUTS_MIN;
    int count = stays_awake ? poll_awake(epfd, events, maxevents, began_ns) : 0;

    if (count == 0)
        count = epoll_pwait(epfd, events, maxevents, timeout, NULL);
    if (metrics_now_ns() - began_ns < AWAKE_NS)
        close_inputs = MIN(close_inputs + 1, CLOSE_INPUTS_MIN);
    else
        close_inputs /= 2;
    return count;
}
