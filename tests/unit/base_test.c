#include "lib/base.h"

#include <poll.h>
#include <setjmp.h>
#include <stdarg.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include <cmocka.h>

enum { PATIENCE_MS = 10000 };

static void a_timer_for_any_past_time_fires(void **state)
{
    const int64_t times_ms[] = {0, -1, clock_now_ms()};

    (void)state;
    for (size_t i = 0; i < COUNT(times_ms); i++) {
        struct pollfd timer = {timerfd_create(CLOCK_BOOTTIME, 0), POLLIN, 0};

        timer_set(timer.fd, times_ms[i]);
        assert_int_equal(poll(&timer, 1, PATIENCE_MS), 1);
        close(timer.fd);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_timer_for_any_past_time_fires)};

    return cmocka_run_group_tests(tests, NULL, NULL);
}
