/* The epoll_wait() that keeps a server's poller awake. */
#include "server/daemon/metrics.h"
#include "server/daemon/poller.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>
#include <sys/epoll.h>
#include <sys/timerfd.h>
#include <time.h>
#include <unistd.h>

enum { NS_PER_MS = 1000000 };

/* Returns whether the poller awaits the client after 100 requests that far apart. */
static bool converse(struct cadence *client, size_t answer_len, int64_t apart_ns)
{
    bool is_awaited = false;

    for (int i = 0; i < 100; i++) {
        poller_note_input(client);
        is_awaited = poller_note_output(client, answer_len, client->answered_ns + apart_ns);
    }
    return is_awaited;
}

static void it_awaits_only_a_client_that_asks_again_at_once(void **state)
{
    struct cadence client = {0};

    (void)state;
    assert_false(converse(&client, 20, 200L * NS_PER_MS)); /* Heartbeats. */
    assert_true(converse(&client, 200, 50000));
    assert_false(poller_note_output(&client, 40, client.answered_ns + 50000)); /* An event. */
    assert_false(converse(&client, 20000, 50000));                             /* Batches. */
}

static int64_t processor_ns(void)
{
    struct timespec used;

    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    return used.tv_sec * 1000 * NS_PER_MS + used.tv_nsec;
}

static void await_timer(int poller, int timer, long ns)
{
    struct epoll_event event;
    uint64_t ticks;

    timerfd_settime(timer, 0, &(struct itimerspec){.it_value.tv_nsec = ns}, NULL);
    assert_int_equal(epoll_wait(poller, &event, 1, -1), 1);
    assert_int_equal(event.data.fd, timer);
    assert_int_equal(read(timer, &ticks, sizeof ticks), sizeof ticks);
}

static void it_misses_no_input_and_sleeps_once_a_burst_is_over(void **state)
{
    int poller = epoll_create1(0), timer = timerfd_create(CLOCK_MONOTONIC, 0);

    (void)state;
    epoll_ctl(poller, EPOLL_CTL_ADD, timer, &(struct epoll_event){EPOLLIN, {.fd = timer}});
    for (int i = 0; i < 100; i++) {
        assert_true(converse(&(struct cadence){.answered_ns = metrics_now_ns()}, 200, 0));
        await_timer(poller, timer, 20000);
    }

    int64_t before_ns = processor_ns();
    await_timer(poller, timer, 300L * NS_PER_MS);
    assert_in_range(processor_ns() - before_ns, 0, 30 * NS_PER_MS);
    close(timer);
    close(poller);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(it_awaits_only_a_client_that_asks_again_at_once),
        cmocka_unit_test(it_misses_no_input_and_sleeps_once_a_burst_is_over),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
