#include "tests/bench/measure.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

double seconds_now(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

void sleep_seconds(double seconds)
{
    usleep((useconds_t)(seconds * 1e6));
}

double positive_number(const char *text)
{
    char *end;
    double number = strtod(text, &end);

    if (*end || !(number > 0))
        errx(2, "not a positive number: %s", text);
    return number;
}

void announce_running(void)
{
    puts("running");
    fflush(stdout);
}

void sample_add(struct buffer *samples, double seconds)
{
    buffer_put(samples, &seconds, sizeof seconds);
}

static int compare_doubles(const void *a, const void *b)
{
    double x = *(const double *)a, y = *(const double *)b;

    return (x > y) - (x < y);
}

void samples_report(struct buffer *samples, double elapsed_seconds)
{
    double *sorted = (void *)samples->at;
    size_t count = samples->len / sizeof *sorted;

    if (count == 0)
        errx(1, "no operation completed");
    qsort(sorted, count, sizeof *sorted, compare_doubles);
    printf("ops=%zu seconds=%.4f ops_per_s=%.1f p50_us=%.1f p99_us=%.1f max_us=%.1f", count,
           elapsed_seconds, (double)count / elapsed_seconds, sorted[count / 2] * 1e6,
           sorted[count * 99 / 100] * 1e6, sorted[count - 1] * 1e6);
    buffer_free(samples);
}

int connect_loopback(const char *hosts)
{
    const char *colon = strchr(hosts, ':');

    if (!colon)
        errx(2, "%s has no port", hosts);
    struct sockaddr_in address = {.sin_family = AF_INET,
                                  .sin_port = htons((uint16_t)strtol(colon + 1, NULL, 10)),
                                  .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    int fd = socket(AF_INET, SOCK_STREAM, 0);

    if (fd < 0 || setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)) != 0)
        err(1, "socket");
    if (connect(fd, (struct sockaddr *)&address, sizeof address) == 0)
        return fd;
    close(fd);
    return -1;
}

size_t split_list(const char *text, const char **parts, size_t most)
{
    size_t count = 0;

    for (char *rest = strdup(text); rest; parts[count++] = strsep(&rest, ","))
        if (count == most)
            errx(2, "more than %zu in %s", most, text);
    return count;
}
