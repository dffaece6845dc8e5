/* The epoll_wait() that keeps a server's poller awake. */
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
    poller_note_load(1);
    for (int i = 0; i < 100; i++)
        await_timer(poller, timer, 20000);

    int64_t before_ns = processor_ns();
    await_timer(poller, timer, 300L * NS_PER_MS);
    assert_in_range(processor_ns() - before_ns, 0, 30 * NS_PER_MS);
    close(timer);
    close(poller);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(it_misses_no_input_and_sleeps_once_a_burst_is_over),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
