/* Preloaded, it moves the wall clock by the seconds that the file $CLOCK_STEP holds just then.
 * libfaketime would also move timers on CLOCK_BOOTTIME, which no real step does. */
#include <dlfcn.h>
#include <err.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

static int (*real_clock_gettime)(clockid_t, struct timespec *);
static const char *step;

__attribute__((constructor)) static void map_step(void)
{
    const char *path = getenv("CLOCK_STEP");
    int fd = path ? open(path, O_RDONLY | O_CLOEXEC) : -1;

    step = mmap(NULL, 1, PROT_READ, MAP_SHARED, fd, 0);
    if (step == MAP_FAILED)
        err(1, "CLOCK_STEP");
    close(fd);
    real_clock_gettime = dlsym(RTLD_NEXT, "clock_gettime");
}

int clock_gettime(clockid_t clock_id, struct timespec *tp)
{
    if (!step)
        map_step();
    int result = real_clock_gettime(clock_id, tp);

    if (result == 0 && (clock_id == CLOCK_REALTIME || clock_id == CLOCK_REALTIME_COARSE))
        tp->tv_sec += strtol(step, NULL, 10);
    return result;
}

int gettimeofday(struct timeval *restrict tv, void *restrict tz)
{
    struct timespec exact;
    int result = clock_gettime(CLOCK_REALTIME, &exact);

    (void)tz;
    TIMESPEC_TO_TIMEVAL(tv, &exact);
    return result;
}
