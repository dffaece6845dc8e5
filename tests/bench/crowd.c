/* crowd.c: many ZooKeeper sessions, and inotify on any number of mounts, watching one node.
 * It speaks the protocol itself, on one thread: the C client's two threads a session would make
 * this a measure of the scheduler. After timing the fan-out it says "running", keeps its sessions
 * alive through whatever happens in the next three timeouts, and counts those that expired. */
#include "lib/base.h"
#include "tests/bench/measure.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/inotify.h>
#include <sys/socket.h>
#include <unistd.h>

static const char USAGE[] = "usage: crowd HOST:PORT[,...] /NODE SESSIONS ROUNDS [FILE...]\n";

enum { HOSTS_MAX = 16, TIMEOUT_MS = 4000, PASSWORD_BYTES = 16, PATIENCE_SECONDS = 30 };
enum { OP_EXISTS = 3, OP_SET_DATA = 5, OP_PING = 11, XID_EVENT = -1, XID_PING = -2 };
enum { DIALS_AT_ONCE = 40 }; /* More could overflow a listener's queue, and stall this thread. */

struct member {
    int fd; /* -1 while it has no connection. */
    bool is_mount, connected, expired;
    uint64_t session;
    uint8_t password[PASSWORD_BYTES];
    size_t host;
    double sent;
    struct buffer input;
};

static const char *hosts[HOSTS_MAX], *node;
static struct member *members;
static size_t host_count, sessions, replies, events, expiries;
static int poller;

static void watch_input(struct member *m)
{
    if (epoll_ctl(poller, EPOLL_CTL_ADD, m->fd, &(struct epoll_event){EPOLLIN, {.ptr = m}}) != 0)
        err(1, "epoll");
}

/* A connection that has failed shows that when it is read. */
static void send_frame(struct member *m, struct buffer *frame, size_t opened)
{
    buffer_close_sized(frame, opened);
    send(m->fd, frame->at, frame->len, MSG_NOSIGNAL);
    buffer_free(frame);
    m->sent = seconds_now();
}

static void dial(struct member *m)
{
    struct buffer out = {0};

    m->fd = connect_loopback(hosts[m->host++ % host_count]);
    m->sent = seconds_now();
    if (m->fd < 0)
        return;
    watch_input(m);
    size_t opened = buffer_open_sized(&out);
    buffer_u32(&out, 0); /* The protocol's version. */
    buffer_u64(&out, 0); /* The last zxid seen. */
    buffer_u32(&out, TIMEOUT_MS);
    buffer_u64(&out, m->session);
    buffer_sized(&out, bytes_of(m->password, sizeof m->password));
    send_frame(m, &out, opened);
}

static void request(struct member *m, int operation)
{
    static uint32_t xid;
    struct buffer out = {0};
    size_t opened = buffer_open_sized(&out);

    buffer_u32(&out, operation == OP_PING ? (uint32_t)XID_PING : ++xid);
    buffer_u32(&out, (uint32_t)operation);
    if (operation != OP_PING)
        buffer_sized(&out, bytes_of_text(node));
    if (operation == OP_EXISTS)
        buffer_u8(&out, true); /* Sets a watch. */
    if (operation == OP_SET_DATA) {
        buffer_sized(&out, bytes_of((char[100]){0}, 100));
        buffer_u32(&out, UINT32_MAX); /* Any version. */
    }
    send_frame(m, &out, opened);
}

static void on_frame(struct member *m, struct reader r)
{
    int32_t first = (int32_t)reader_u32(&r);

    if (!m->connected) {
        m->expired = reader_u32(&r) == 0; /* The timeout. */
        m->connected = !m->expired;
        m->session = reader_u64(&r);
        reader_u32(&r);
        reader_copy(&r, m->password, sizeof m->password);
        expiries += m->expired;
        replies++;
    } else if (first == XID_EVENT) {
        events++;
    } else if (first != XID_PING) {
        reader_u64(&r);
        if (reader_u32(&r) != 0)
            errx(1, "%s: a request failed", node);
        replies++;
    }
}

static void on_input(struct member *m)
{
    uint8_t bytes[4096];
    ssize_t len = read(m->fd, bytes, sizeof bytes);

    if (m->is_mount) {
        events++;
    } else if (len <= 0) {
        close(m->fd);
        m->fd = -1;
        m->connected = false;
        m->input.len = 0;
    } else {
        buffer_put(&m->input, bytes, (size_t)len);
        for (;;) {
            struct reader r = reader_of(buffer_bytes(&m->input));
            struct bytes frame = reader_sized(&r);

            if (r.failed)
                return;
            on_frame(m, reader_of(frame));
            buffer_consume(&m->input, m->input.len - r.rest.len);
        }
    }
}

static void take_input(void)
{
    struct epoll_event ready[256];
    int count = epoll_wait(poller, ready, COUNT(ready), 10);

    for (int i = 0; i < count; i++)
        on_input(ready[i].data.ptr);
}

static void keep_alive(void)
{
    double now = seconds_now();
    int dials = 0;

    for (struct member *m = members; m < members + sessions; m++) {
        if (m->connected && now - m->sent > TIMEOUT_MS / 3e3)
            request(m, OP_PING);
        else if (m->fd < 0 && !m->expired && now - m->sent > 0.1 && dials++ < DIALS_AT_ONCE)
            dial(m);
    }
}

static void await(size_t *counter, size_t count)
{
    for (double limit = seconds_now() + PATIENCE_SECONDS; *counter < count; take_input())
        if (seconds_now() > limit)
            errx(1, "only %zu of %zu answers came", *counter, count);
    *counter = 0;
}

static double time_one_change(size_t watchers)
{
    for (size_t i = 0; i < sessions; i++)
        request(&members[i], OP_EXISTS);
    await(&replies, sessions);

    double start = seconds_now();
    request(members, OP_SET_DATA);
    await(&events, watchers);
    double seconds = seconds_now() - start;
    await(&replies, 1);
    return seconds;
}

static void gather(char **files, size_t mounts)
{
    members = allocated(calloc(sessions + mounts, sizeof *members));
    for (size_t i = 0; i < sessions + mounts; i++)
        members[i] = (struct member){.fd = -1, .host = i, .is_mount = i >= sessions};
    for (size_t all = sessions, added = sessions = 0; sessions < all; await(&replies, added)) {
        added = MIN(all - sessions, DIALS_AT_ONCE);
        sessions += added;
        keep_alive();
    }
    for (struct member *m = members + sessions; m < members + sessions + mounts; m++, files++) {
        m->fd = inotify_init();
        if (m->fd < 0 || inotify_add_watch(m->fd, *files, IN_CLOSE_WRITE) < 0)
            err(1, "%s", *files);
        watch_input(m);
    }
}

int main(int argc, char **argv)
{
    struct buffer samples = {0};

    if (argc < 5) {
        fputs(USAGE, stderr);
        return 2;
    }
    host_count = split_list(argv[1], hosts, HOSTS_MAX);
    node = argv[2];
    sessions = (size_t)positive_number(argv[3]);
    poller = epoll_create1(0);
    gather(argv + 5, (size_t)argc - 5);

    double start = seconds_now();
    for (int rounds = (int)positive_number(argv[4]); rounds > 0; rounds--)
        sample_add(&samples, time_one_change(sessions + (size_t)argc - 5));
    double end = seconds_now();

    announce_running();
    for (; seconds_now() < end + 3 * TIMEOUT_MS / 1e3; keep_alive())
        take_input();
    size_t connected = 0;
    for (size_t i = 0; i < sessions; i++)
        connected += members[i].connected;
    samples_report(&samples, end - start);
    printf(" expired=%zu lost=%zu\n", expiries, sessions - connected);
    return 0;
}
