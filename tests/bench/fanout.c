/* fanout.c: the least that telling a crowd can take on this machine. Three processes each write an
 * event's bytes to a third of the connections, and do nothing else. They are read as in crowd.c. */
#include "lib/base.h"
#include "lib/text.h"
#include "tests/bench/measure.h"

#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <unistd.h>

enum { SENDERS = 3, EVENT_BYTES = 40, PATIENCE_MS = 10000 };

/* Returns the senders' ends. The poller watches the others. */
static int *connect_all(int poller, size_t count)
{
    struct sockaddr_in at = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    int door = socket(AF_INET, SOCK_STREAM, 0), *ends = allocated(calloc(count, sizeof *ends));

    if (setsockopt(door, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)) != 0 ||
        bind(door, (struct sockaddr *)&at, sizeof at) != 0 || listen(door, 1) != 0 ||
        getsockname(door, (struct sockaddr *)&at, &(socklen_t){sizeof at}) != 0)
        err(1, "listen");
    char *host = text_format("127.0.0.1:%d", ntohs(at.sin_port));
    for (size_t i = 0; i < count; i++) {
        struct epoll_event input = {EPOLLIN, {.fd = connect_loopback(host)}};

        if (epoll_ctl(poller, EPOLL_CTL_ADD, input.data.fd, &input) != 0 ||
            (ends[i] = accept(door, NULL, NULL)) < 0)
            err(1, "connect");
    }
    free(host);
    return ends;
}

/* Each byte in the pipe has one share of the connections told. */
static _Noreturn void send_shares(int orders, const int *ends, size_t count)
{
    for (uint8_t share; read(orders, &share, 1) == 1;)
        for (size_t i = share; i < count; i += SENDERS)
            if (write(ends[i], (char[EVENT_BYTES]){0}, EVENT_BYTES) != EVENT_BYTES)
                err(1, "write");
    _exit(0);
}

static double time_one_change(int orders, int poller, size_t count)
{
    double start = seconds_now();

    for (int share = 0; share < SENDERS; share++)
        if (write(orders, &(uint8_t){(uint8_t)share}, 1) != 1)
            err(1, "write");
    while (count > 0) {
        struct epoll_event ready[256];
        int events = epoll_wait(poller, ready, COUNT(ready), PATIENCE_MS);

        if (events <= 0)
            errx(1, "%zu events did not come", count);
        for (int i = 0; i < events; i++)
            count -= read(ready[i].data.fd, (char[EVENT_BYTES]){0}, EVENT_BYTES) > 0;
    }
    return seconds_now() - start;
}

int main(int argc, char **argv)
{
    struct buffer samples = {0};
    int poller = epoll_create1(0), orders[2];

    if (argc != 3)
        errx(2, "usage: fanout CONNECTIONS ROUNDS");
    size_t count = (size_t)positive_number(argv[1]);
    int *ends = connect_all(poller, count);
    if (pipe(orders) != 0)
        err(1, "pipe");
    for (int i = 0; i < SENDERS; i++) {
        if (fork() == 0) {
            close(orders[1]);
            send_shares(orders[0], ends, count);
        }
    }

    double start = seconds_now();
    for (int rounds = (int)positive_number(argv[2]); rounds > 0; rounds--)
        sample_add(&samples, time_one_change(orders[1], poller, count));
    samples_report(&samples, seconds_now() - start);
    putchar('\n');
    free(ends);
    return 0;
}
