/* zk_client.c: a minimal, blocking ZooKeeper client, for `coordd import`. */
#include "server/admin/zk_client.h"

#include "lib/base.h"
#include "lib/text.h"
#include "server/tree/zk/acl.h"
#include "server/zk/protocol.h"

#include <netdb.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    PATIENCE_S = 20,
    SESSION_TIMEOUT_MS = 40000,
    REPLY_BYTES_MAX = 256 << 20, /* A list of children comes in one piece. */
};

bool zk_client_fail(const struct zk_client *c, int error_number, char **error)
{
    return text_fail(error, "ZooKeeper at %s: %s", c->address.text,
                     error_number == EAGAIN || error_number == EINPROGRESS
                         ? "it does not answer"
                         : strerror(error_number));
}

bool zk_client_flush(struct zk_client *c, char **error)
{
    while (c->out.len > 0) {
        ssize_t sent = send(fileno(c->in), c->out.at, c->out.len, MSG_NOSIGNAL);
        if (sent < 0)
            return zk_client_fail(c, errno, error);
        buffer_consume(&c->out, (size_t)sent);
    }
    return true;
}

static bool receive(struct zk_client *c, struct buffer *frame, char **error)
{
    uint32_t len = 0;

    frame->len = 0;
    if (fread(&len, sizeof len, 1, c->in) == 1) {
        if ((len = be32toh(len)) > REPLY_BYTES_MAX)
            return zk_client_fail(c, EPROTO, error);
        buffer_reserve(frame, len + 1);
        if ((frame->len = fread(frame->at, 1, len, c->in)) == len)
            return true;
    }
    return zk_client_fail(c, feof(c->in) ? ECONNRESET : errno, error);
}

bool zk_client_receive(struct zk_client *c, struct buffer *frame, struct zk_answer *reply,
                       char **error)
{
    if (!receive(c, frame, error))
        return false;
    reply->body = reader_of(buffer_bytes(frame));
    zk_take_int(&reply->body);
    reader_u64(&reply->body);
    reply->error = zk_take_int(&reply->body);
    return !reply->body.failed || zk_client_fail(c, EPROTO, error);
}

static size_t begin_request(struct zk_client *c, int32_t opcode)
{
    size_t frame = buffer_open_sized(&c->out);

    c->xid = c->xid % INT32_MAX + 1;
    zk_put_int(&c->out, opcode == ZK_AUTH ? ZK_XID_AUTH : c->xid);
    zk_put_int(&c->out, opcode);
    return frame;
}

void zk_client_ask(struct zk_client *c, int32_t opcode, struct bytes path)
{
    size_t frame = begin_request(c, opcode);

    buffer_sized(&c->out, path);
    if (opcode == ZK_GET_DATA || opcode == ZK_GET_CHILDREN)
        buffer_u8(&c->out, false); /* No watch. */
    buffer_close_sized(&c->out, frame);
}

bool zk_client_finish_call(struct zk_client *c, struct zk_answer *reply, char **error)
{
    return zk_client_flush(c, error) && zk_client_receive(c, &c->frame, reply, error);
}

static int connect_to(const struct addrinfo *a)
{
    const struct timeval patience = {.tv_sec = PATIENCE_S};
    int fd = socket(a->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);

    if (fd < 0)
        return -errno;
    setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    if (connect(fd, a->ai_addr, a->ai_addrlen) == 0)
        return fd;
    int err = -errno;
    close(fd);
    return err;
}

static bool dial(struct zk_client *c, char **error)
{
    char host[ADDRESS_TEXT_BYTES];
    const char *port = strrchr(c->address.text, ':') + 1;
    struct addrinfo *found;
    int fd = -EHOSTUNREACH;

    address_host(&c->address, host);
    int err = getaddrinfo(host, port, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found);
    if (err != 0)
        return text_fail(error, "ZooKeeper at %s: DNS: %s", c->address.text, gai_strerror(err));
    for (const struct addrinfo *a = found; a && fd < 0; a = a->ai_next)
        fd = connect_to(a);
    freeaddrinfo(found);
    if (fd < 0)
        return zk_client_fail(c, -fd, error);
    c->in = allocated(fdopen(fd, "r"));
    return true;
}

static bool open_session(struct zk_client *c, char **error)
{
    static const uint8_t password[ZK_PASSWORD_BYTES];
    struct zk_connect connect = {.timeout_ms = SESSION_TIMEOUT_MS,
                                 .password = bytes_of(password, sizeof password),
                                 .has_read_only = true};

    zk_put_connect(&c->out, &connect, true);
    if (!zk_client_flush(c, error) || !receive(c, &c->frame, error))
        return false;
    return (zk_take_connect(buffer_bytes(&c->frame), &connect, false) == 0 &&
            connect.timeout_ms > 0) ||
           zk_client_fail(c, EPROTO, error);
}

struct zk_client *zk_client_open(const struct address *address, char **error)
{
    struct zk_client *c = allocated(calloc(1, sizeof *c));

    c->address = *address;
    if (dial(c, error) && open_session(c, error))
        return c;
    zk_client_close(c);
    return NULL;
}

void zk_client_close(struct zk_client *c)
{
    if (c->in) {
        c->out.len = 0;
        buffer_close_sized(&c->out, begin_request(c, ZK_CLOSE_SESSION));
        send(fileno(c->in), c->out.at, c->out.len, MSG_NOSIGNAL | MSG_DONTWAIT);
        fclose(c->in);
    }
    buffer_free(&c->frame);
    buffer_free(&c->out);
    free(c);
}

bool zk_client_authenticate(struct zk_client *c, struct bytes credentials, char **error)
{
    size_t frame = begin_request(c, ZK_AUTH);
    struct zk_answer reply;

    buffer_u32(&c->out, 0);
    acl_put_identity(&c->out, "digest", credentials);
    buffer_close_sized(&c->out, frame);
    return zk_client_finish_call(c, &reply, error) &&
           (reply.error == ZK_OK ||
            text_fail(error, "ZooKeeper at %s refused the credentials", c->address.text));
}
