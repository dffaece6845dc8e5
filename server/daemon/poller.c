/* nng has no option for this, so coordd defines the epoll_wait() that nng's poller calls. */
#include "server/daemon/poller.h"

#include "lib/base.h"
#include "server/daemon/metrics.h"

#include <sched.h>
#include <sys/epoll.h>

enum {
    SOON_NS = 1000000,
    /* A client that pipelines gets its answers in batches, and needs the core for those. */
    SHORT_ANSWER_BYTES_MAX = 2048,
    STREAK_MIN = 8,
    AWAKE_NS = 100000,
    /* A thread that yields may lose a whole time slice, where a sleeper would have been let in. */
    CROWDED_YIELD_NS = 500000,
    CROWDED_REST_FACTOR = 20,
};

static _Atomic int64_t expecting_until_ns;
static _Thread_local int64_t resting_until_ns;

void poller_note_input(struct cadence *client)
{
    client->has_asked = true;
}

bool poller_note_output(struct cadence *client, size_t len, int64_t now_ns)
{
    if (!client->has_asked)
        return false;
    bool follows = len <= SHORT_ANSWER_BYTES_MAX && now_ns < client->answered_ns + SOON_NS;

    *client = (struct cadence){false, now_ns, follows ? MIN(client->streak + 1, STREAK_MIN) : 0};
    if (client->streak == STREAK_MIN)
        expecting_until_ns = now_ns + SOON_NS;
    return client->streak == STREAK_MIN;
}

/* Returns 0 when it is time to sleep. */
static int poll_awake(int poller, struct epoll_event *events, int most)
{
    int64_t now_ns = metrics_now_ns();
    int64_t until_ns = MIN(now_ns + AWAKE_NS, expecting_until_ns);
    int count = 0;

    while (count == 0 && now_ns < until_ns && now_ns >= resting_until_ns) {
        int64_t before_ns = now_ns;

        sched_yield(); /* First of all to the thread that has just been given the last input. */
        now_ns = metrics_now_ns();
        if (now_ns - before_ns > CROWDED_YIELD_NS)
            resting_until_ns = now_ns + CROWDED_REST_FACTOR * (now_ns - before_ns);
        count = epoll_pwait(poller, events, most, 0, NULL);
    }
    return count;
}

int epoll_wait(int epfd, struct epoll_event *events, int maxevents, int timeout)
{
    int count = timeout < 0 ? poll_awake(epfd, events, maxevents) : 0;

    return count != 0 ? count : epoll_pwait(epfd, events, maxevents, timeout, NULL);
}
