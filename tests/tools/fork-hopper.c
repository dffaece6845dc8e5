/* fork-hopper: appends the time to a file until it is killed. After SIGTERM it keeps moving to a
 * new process in a new session, leaving no parent behind.
 *
 *   fork-hopper FILE */
#include "lib/base.h"

#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

enum { LIFE_MS = 60000, BEAT_US = 20000, HOP_US = 200 };

static volatile sig_atomic_t is_hopping;

static void begin_hopping(int signal_number)
{
    is_hopping = signal_number;
}

int main(int argc, char **argv)
{
    int times = argc == 2 ? open(argv[1], O_WRONLY | O_CREAT | O_APPEND, 0666) : -1;

    signal(SIGTERM, begin_hopping);
    for (int64_t end_ms = clock_now_ms() + LIFE_MS; times >= 0 && clock_now_ms() < end_ms;) {
        int64_t now_us = clock_wall_ns() / 1000;

        dprintf(times, "%" PRId64 ".%06" PRId64 "\n", now_us / 1000000, now_us % 1000000);
        usleep(is_hopping ? HOP_US : BEAT_US);
        if (is_hopping && (fork() != 0 || setsid() < 0))
            _exit(0);
    }
    return 1;
}
