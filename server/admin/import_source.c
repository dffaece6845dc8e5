#include "server/admin/import_source.h"

#include "lib/base.h"
#include "lib/text.h"
#include "server/tree/path.h"
#include "server/tree/zk/view.h"
#include "server/zk/protocol.h"

#include <netdb.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    PATIENCE_S = 20,
    SESSION_TIMEOUT_MS = 40000,
    /* What is sent before any reply is read. The sockets' buffers hold it, so neither side blocks.
     */
    REQUEST_BYTES_MAX = 32 << 10,
    REPLY_BYTES_MAX = 256 << 20, /* A list of children comes in one piece. */
    NS_PER_MS = 1000000,
    ASKED_PER_NODE = 3,
};

struct source {
    struct address address;
    FILE *in; /* Requests go straight to its descriptor. */
    int32_t xid;
    struct buffer out, replies[ASKED_PER_NODE];
    struct buffer paths; /* To visit: (whether to go below, sized path), from `visited` on. */
    size_t visited;
};

static bool lost(const struct source *s, int error_number, char **error)
{
    return text_fail(error, "ZooKeeper at %s: %s", s->address.text,
                     error_number == EAGAIN || error_number == EINPROGRESS
                         ? "it does not answer"
                         : strerror(error_number));
}

static bool flush(struct source *s, char **error)
{
    while (s->out.len > 0) {
        ssize_t sent = send(fileno(s->in), s->out.at, s->out.len, MSG_NOSIGNAL);
        if (sent < 0)
            return lost(s, errno, error);
        buffer_consume(&s->out, (size_t)sent);
    }
    return true;
}

static bool receive(struct source *s, struct buffer *frame, char **error)
{
    uint32_t len = 0;

    frame->len = 0;
    if (fread(&len, sizeof len, 1, s->in) == 1) {
        if ((len = be32toh(len)) > REPLY_BYTES_MAX)
            return lost(s, EPROTO, error);
        buffer_reserve(frame, len + 1);
        if ((frame->len = fread(frame->at, 1, len, s->in)) == len)
            return true;
    }
    return lost(s, feof(s->in) ? ECONNRESET : errno, error);
}

struct reply {
    int32_t error;
    struct reader body;
};

static bool receive_reply(struct source *s, struct buffer *frame, struct reply *reply, char **error)
{
    if (!receive(s, frame, error))
        return false;
    reply->body = reader_of(buffer_bytes(frame));
    zk_take_int(&reply->body);
    reader_u64(&reply->body);
    reply->error = zk_take_int(&reply->body);
    return !reply->body.failed || lost(s, EPROTO, error);
}

static size_t begin_request(struct source *s, int32_t opcode)
{
    size_t frame = buffer_open_sized(&s->out);

    s->xid = s->xid % INT32_MAX + 1;
    zk_put_int(&s->out, opcode == ZK_AUTH ? ZK_XID_AUTH : s->xid);
    zk_put_int(&s->out, opcode);
    return frame;
}

static void ask(struct source *s, int32_t opcode, struct bytes path)
{
    size_t frame = begin_request(s, opcode);

    buffer_sized(&s->out, path);
    if (opcode == ZK_GET_DATA || opcode == ZK_GET_CHILDREN)
        buffer_u8(&s->out, false); /* No watch. */
    buffer_close_sized(&s->out, frame);
}

static bool finish_call(struct source *s, struct reply *reply, char **error)
{
    return flush(s, error) && receive_reply(s, &s->replies[0], reply, error);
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

static bool dial(struct source *s, char **error)
{
    struct address parts = s->address;
    char *host = parts.text + (parts.text[0] == '[');
    char *port = strrchr(host, ':');
    struct addrinfo *found;
    int fd = -EHOSTUNREACH;

    *port++ = '\0';
    host[strcspn(host, "]")] = '\0';
    int err = getaddrinfo(host, port, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found);
    if (err != 0)
        return text_fail(error, "ZooKeeper at %s: %s", s->address.text, gai_strerror(err));
    for (const struct addrinfo *a = found; a && fd < 0; a = a->ai_next)
        fd = connect_to(a);
    freeaddrinfo(found);
    if (fd < 0)
        return lost(s, -fd, error);
    s->in = allocated(fdopen(fd, "r"));
    return true;
}

static bool open_session(struct source *s, char **error)
{
    static const uint8_t password[ZK_PASSWORD_BYTES];
    struct zk_connect connect = {.timeout_ms = SESSION_TIMEOUT_MS,
                                 .password = bytes_of(password, sizeof password),
                                 .has_read_only = true};

    zk_put_connect(&s->out, &connect, true);
    if (!flush(s, error) || !receive(s, &s->replies[0], error))
        return false;
    return (zk_take_connect(buffer_bytes(&s->replies[0]), &connect, false) == 0 &&
            connect.timeout_ms > 0) ||
           lost(s, EPROTO, error);
}

struct source *source_open(const struct address *address, char **error)
{
    struct source *s = allocated(calloc(1, sizeof *s));

    s->address = *address;
    if (dial(s, error) && open_session(s, error))
        return s;
    source_close(s);
    return NULL;
}

void source_close(struct source *s)
{
    if (s->in) {
        s->out.len = 0;
        buffer_close_sized(&s->out, begin_request(s, ZK_CLOSE_SESSION));
        send(fileno(s->in), s->out.at, s->out.len, MSG_NOSIGNAL | MSG_DONTWAIT);
        fclose(s->in);
    }
    for (size_t i = 0; i < COUNT(s->replies); i++)
        buffer_free(&s->replies[i]);
    buffer_free(&s->out);
    buffer_free(&s->paths);
    free(s);
}

bool source_authenticate(struct source *s, struct bytes credentials, char **error)
{
    size_t frame = begin_request(s, ZK_AUTH);
    struct reply reply;

    buffer_u32(&s->out, 0);
    acl_put_identity(&s->out, "digest", credentials);
    buffer_close_sized(&s->out, frame);
    return finish_call(s, &reply, error) &&
           (reply.error == ZK_OK ||
            text_fail(error, "ZooKeeper at %s refused the credentials", s->address.text));
}

struct walk {
    struct source *source;
    source_visitor *visit;
    void *context;
    struct buffer found; /* Paths to visit after those that have been asked about. */
};

static void add_path(struct buffer *paths, bool descend, struct bytes parent, struct bytes name)
{
    buffer_u8(paths, descend);
    size_t opened = buffer_open_sized(paths);
    buffer_put(paths, parent.at, parent.len > 1 ? parent.len : 0);
    buffer_u8(paths, '/');
    buffer_put(paths, name.at, name.len);
    buffer_close_sized(paths, opened);
}

static bool is_nameable(struct bytes path)
{
    struct bytes name;
    int depth = 0;

    for (struct path_walk w = path_walk_of(path); path_walk_next(&w, &name); depth++)
        if (coord_name_check(name) != 0 || coord_name_check_zk(name) != 0)
            return false;
    return depth < COORD_PATH_DEPTH_MAX && path.len <= COORD_PATH_BYTES_MAX;
}

/* Leaves the reader at the stat. To those who may not administer a node, a hash reads as "x". */
static bool take_acl(struct reader *r, struct bytes *acl)
{
    uint32_t count = zk_take_count(r);
    struct acl_entry entry;
    bool whole = true;

    *acl = r->rest;
    while (count-- > 0 && acl_take(r, &entry))
        whole &= !acl_has_scheme(entry, "digest") || entry.id.len < 2 ||
                 memcmp(entry.id.at + entry.id.len - 2, ":x", 2) != 0;
    acl->len -= r->rest.len;
    return whole;
}

static enum source_finding describe(struct reply *data, struct reply *acl, struct tree_import *node)
{
    struct zk_stat stat = {0};

    if (data->error != ZK_OK || acl->error != ZK_OK)
        return SOURCE_FORBIDDEN;
    node->data = zk_take_bytes(&data->body, &node->null_data);
    zk_take_stat(&data->body, &stat);
    /* cversion counts creations and deletions, so with the children it is twice the creations. */
    node->sequence = (stat.cversion + stat.children) / 2;
    node->cversion = stat.cversion + (node->path.len == 0); /* The port takes off /zookeeper. */
    node->version = stat.version;
    node->acl_version = stat.aversion;
    node->birth_ns = (int64_t)((uint64_t)stat.ctime_ms * NS_PER_MS);
    node->written_ns = (int64_t)((uint64_t)stat.mtime_ms * NS_PER_MS);
    if (stat.owner != 0)
        return SOURCE_EPHEMERAL;
    if (!is_nameable(node->path))
        return SOURCE_UNNAMEABLE;
    return take_acl(&acl->body, &node->acl) ? SOURCE_NODE : SOURCE_FORBIDDEN;
}

static bool read_node(struct walk *w, bool descend, struct bytes path, char **error)
{
    struct source *s = w->source;
    struct tree_import node = {.path = bytes_of(path.at + 1, path.len - 1)};
    struct reply replies[ASKED_PER_NODE];
    struct reader *names = &replies[2].body;
    bool gone = false;

    for (size_t i = 0; i < COUNT(replies); i++) {
        if (!receive_reply(s, &s->replies[i], &replies[i], error))
            return false;
        int32_t code = replies[i].error;
        if (code != ZK_OK && code != ZK_NO_NODE && code != ZK_NO_AUTH)
            return text_fail(error, "ZooKeeper at %s gave error %d", s->address.text, code);
        gone |= code == ZK_NO_NODE;
    }
    if (gone)
        return true;
    enum source_finding finding = describe(&replies[0], &replies[1], &node);
    if (finding == SOURCE_NODE && replies[2].error != ZK_OK)
        finding = SOURCE_FORBIDDEN;
    for (uint32_t left = descend && finding == SOURCE_NODE ? zk_take_count(names) : 0; left > 0;
         left--) {
        struct bytes name = zk_take_bytes(names, NULL);
        if (path.len > 1 || !bytes_equal(name, bytes_of_text(ZK_SYSTEM_NAME)))
            add_path(&w->found, true, path, name);
    }
    if (replies[0].body.failed || replies[1].body.failed || names->failed)
        return lost(s, EPROTO, error);
    return w->visit(w->context, finding, &node, error);
}

static bool read_some(struct walk *w, char **error)
{
    struct source *s = w->source;
    struct reader asking = reader_of(bytes_of(s->paths.at + s->visited, s->paths.len - s->visited));
    struct reader reading = asking;

    while (reader_has_more(&asking) && s->out.len < REQUEST_BYTES_MAX) {
        reader_u8(&asking);
        struct bytes path = reader_sized(&asking);
        ask(s, ZK_GET_DATA, path);
        ask(s, ZK_GET_ACL, path);
        ask(s, ZK_GET_CHILDREN, path);
    }
    bool ok = flush(s, error);
    while (ok && reading.rest.len > asking.rest.len) {
        bool descend = reader_u8(&reading);
        ok = read_node(w, descend, reader_sized(&reading), error);
    }
    s->visited = s->paths.len - asking.rest.len;
    if (s->visited > s->paths.len / 2) {
        buffer_consume(&s->paths, s->visited);
        s->visited = 0;
    }
    buffer_put(&s->paths, w->found.at, w->found.len);
    w->found.len = 0;
    return ok;
}

bool source_walk(struct source *s, const char *top, source_visitor *visit, void *context,
                 char **error)
{
    struct walk w = {s, visit, context, {0}};
    struct reply reply;

    ask(s, ZK_SYNC, bytes_of_text(top));
    if (!finish_call(s, &reply, error))
        return false;
    ask(s, ZK_GET_ACL, bytes_of_text(top));
    if (!finish_call(s, &reply, error))
        return false;
    if (reply.error == ZK_NO_NODE)
        return text_fail(error, "ZooKeeper at %s has no node %s", s->address.text, top);

    for (const char *end = top; *end;) {
        end = strchrnul(end + 1, '/');
        add_path(&s->paths, !*end, (struct bytes){0}, bytes_of(top + 1, (size_t)(end - top - 1)));
    }
    bool ok = true;
    while (ok && s->visited < s->paths.len)
        ok = read_some(&w, error);
    buffer_free(&w.found);
    return ok;
}
