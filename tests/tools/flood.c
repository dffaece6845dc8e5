/* flood PORT CLIENTS reads|writes|pings: each client opens a session on that loopback port, and
 * then sends as fast as it can and never reads again. Once backpressure has stopped it, or it has
 * sent a great deal, it prints "flooding"; it goes on until it is killed. */
#include <coord/wire.h>

#include <err.h>
#include <netinet/in.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { BATCH_BYTES = 64 << 10, PLENTY_BYTES = 32 << 20, STALLED_MS = 200, CLIENTS_MAX = 64 };

struct flooder {
    uint64_t session, number;
    struct buffer unsent;
};

static int open_session(uint16_t port, struct flooder *f)
{
    struct sockaddr_in address = {
        .sin_family = AF_INET, .sin_port = htons(port), .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    struct wire_frame frame = {.type = WIRE_OPEN, .open.timeout_ms = 60000};
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    uint8_t reply[4096];

    arc4random_buf(&frame.open.client, sizeof frame.open.client);
    wire_put(&f->unsent, &(struct wire_frame){.type = WIRE_HELLO, .version = WIRE_VERSION});
    wire_put(&f->unsent, &frame);
    if (connect(fd, (struct sockaddr *)&address, sizeof address) != 0 ||
        write(fd, f->unsent.at, f->unsent.len) < 0)
        err(1, "connect");
    f->unsent.len = 0;
    for (size_t len = 0; frame.type != WIRE_OPENED;) {
        ssize_t count = read(fd, reply + len, sizeof reply - len);

        if (count <= 0)
            errx(1, "no session");
        len += (size_t)count;
        for (struct bytes rest = bytes_of(reply, len); wire_take(&rest, &frame) == 0;)
            f->session = frame.session_id;
    }
    return fd;
}

/* The reads and writes are of the root's data. */
static void refill(struct flooder *f, const char *kind)
{
    static uint8_t value[1000];
    static struct buffer txn;
    struct coord_op op = {
        .kind = COORD_OP_SET, .at = COORD_ROOT_ID, .data = bytes_of(value, sizeof value)};
    struct wire_frame frame = {.type = strcmp(kind, "reads") == 0    ? WIRE_QUERY
                                       : strcmp(kind, "writes") == 0 ? WIRE_TXN
                                                                     : WIRE_PING,
                               .session_id = f->session,
                               .query.at = COORD_ROOT_ID};

    if (txn.len == 0)
        coord_txn_encode(&txn, &(struct coord_txn){.op_count = 1, .ops = &op});
    frame.payload = buffer_bytes(&txn);
    while (f->unsent.len < BATCH_BYTES) {
        frame.acknowledged = f->number;
        frame.number = ++f->number;
        wire_put(&f->unsent, &frame);
    }
}

int main(int argc, char **argv)
{
    static struct flooder flooders[CLIENTS_MAX];
    static struct pollfd links[CLIENTS_MAX];
    size_t count = argc == 4 ? strtoul(argv[2], NULL, 10) : 0, total = 0;

    if (count == 0 || count > CLIENTS_MAX)
        errx(2, "usage: PORT CLIENTS reads|writes|pings");
    for (size_t i = 0; i < count; i++)
        links[i] = (struct pollfd){.fd = open_session((uint16_t)atoi(argv[1]), &flooders[i]),
                                   .events = POLLOUT};
    for (bool announced = false;;) {
        bool stalled = poll(links, count, STALLED_MS) == 0;

        for (size_t i = 0; i < count; i++) {
            if (!links[i].revents)
                continue;
            refill(&flooders[i], argv[3]);
            ssize_t sent = send(links[i].fd, flooders[i].unsent.at, flooders[i].unsent.len,
                                MSG_DONTWAIT | MSG_NOSIGNAL);
            if (sent < 0 && errno != EAGAIN)
                links[i].fd = -1; /* The server has dropped it. */
            if (sent > 0) {
                buffer_consume(&flooders[i].unsent, (size_t)sent);
                total += (size_t)sent;
            }
        }
        if (!announced && (stalled || total > PLENTY_BYTES)) {
            puts("flooding");
            announced = fflush(stdout) == 0;
        }
    }
}
