/* etcd's gRPC calls Put, Range and Watch, over one HTTP/2 connection to the first host. Its JSON
 * gateway would be simpler to call, and unfairly slow. */
#include "tests/bench/load.h"

#include "lib/base.h"

#include <nghttp2/nghttp2.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

/* Protocol Buffers tags: the field's number times 8, plus 2 if a length follows. */
enum { TAG_KEY = 0x0a, TAG_VALUE = 0x12, TAG_SERIALIZABLE = 0x38, TAG_CREATE_WATCH = 0x0a };
enum { GRPC_PREFIX_BYTES = 5, READ_BYTES = 64 << 10 };

struct session {
    int socket;
    pthread_t reader;
    pthread_mutex_t lock;
    nghttp2_session *http;
    bool reading, watching;
    struct buffer output;
};

struct call {
    struct request *request; /* NULL once a watch is set. */
    struct buffer body;
    size_t sent, received;
    bool succeeded;
};

static void put_field(struct buffer *out, uint8_t tag, struct bytes value)
{
    size_t len = value.len;

    buffer_u8(out, tag);
    for (; len > 0x7f; len >>= 7)
        buffer_u8(out, (uint8_t)(len | 0x80));
    buffer_u8(out, (uint8_t)len);
    buffer_put(out, value.at, value.len);
}

/* Returns the method. */
static const char *encode(struct buffer *body, const struct request *r)
{
    const char *method = "/etcdserverpb.KV/Put";
    struct bytes key = bytes_of_text(r->path);

    buffer_u8(body, 0); /* Not compressed. */
    size_t opened = buffer_open_sized(body);
    if (r->operation == OP_WATCH) {
        struct buffer inner = {0};

        put_field(&inner, TAG_KEY, key);
        put_field(body, TAG_CREATE_WATCH, buffer_bytes(&inner));
        buffer_free(&inner);
        method = "/etcdserverpb.Watch/Watch";
    } else if (r->operation == OP_GET) {
        put_field(body, TAG_KEY, key);
        buffer_put(body, (uint8_t[]){TAG_SERIALIZABLE, true}, 2);
        method = "/etcdserverpb.KV/Range";
    } else {
        put_field(body, TAG_KEY, key);
        put_field(body, TAG_VALUE, load_options.value);
    }
    buffer_close_sized(body, opened);
    return method;
}

static ssize_t give_body(nghttp2_session *http, int32_t stream, uint8_t *to, size_t room,
                         uint32_t *flags, nghttp2_data_source *source, void *context)
{
    struct call *call = source->ptr;
    size_t len = MIN(room, call->body.len - call->sent);

    (void)http, (void)stream, (void)context;
    memcpy(to, call->body.at + call->sent, len);
    call->sent += len;
    if (call->sent == call->body.len)
        *flags |= NGHTTP2_DATA_FLAG_EOF;
    return (ssize_t)len;
}

static int on_header(nghttp2_session *http, const nghttp2_frame *frame, const uint8_t *name,
                     size_t name_len, const uint8_t *value, size_t value_len, uint8_t flags,
                     void *context)
{
    struct call *call = nghttp2_session_get_stream_user_data(http, frame->hd.stream_id);

    (void)flags, (void)context;
    if (bytes_equal(bytes_of(name, name_len), bytes_of_text("grpc-status")))
        call->succeeded = bytes_equal(bytes_of(value, value_len), bytes_of_text("0"));
    return 0;
}

/* A watch's first message confirms it, and each later one is an event. */
static int on_frame(nghttp2_session *http, const nghttp2_frame *frame, void *context)
{
    (void)context;
    if (frame->hd.type != NGHTTP2_DATA || frame->hd.length == 0)
        return 0;
    struct call *call = nghttp2_session_get_stream_user_data(http, frame->hd.stream_id);
    struct request *r = call->request;

    call->received += frame->hd.length;
    if (!r) {
        load_changed();
    } else if (r->operation == OP_WATCH) {
        call->request = NULL;
        r->finished(r, DONE);
    }
    return 0;
}

static int on_stream_end(nghttp2_session *http, int32_t stream, uint32_t error, void *context)
{
    struct call *call = nghttp2_session_get_stream_user_data(http, stream);
    struct request *r = call->request;

    (void)error, (void)context;
    if (r && r->operation == OP_GET && call->received < GRPC_PREFIX_BYTES + load_options.value.len)
        errx(1, "a read gave too little");
    if (r)
        r->finished(r, call->succeeded ? DONE : INTERRUPTED);
    buffer_free(&call->body);
    free(call);
    return 0;
}

static void flush(struct session *s)
{
    const uint8_t *bytes;

    for (ssize_t len; (len = nghttp2_session_mem_send(s->http, &bytes)) > 0;)
        buffer_put(&s->output, bytes, (size_t)len);
    if (s->output.len > 0 && send(s->socket, s->output.at, s->output.len, MSG_NOSIGNAL) < 0 &&
        errno != EPIPE)
        err(1, "send");
    s->output.len = 0;
}

static void *read_replies(void *context)
{
    struct session *s = context;
    uint8_t bytes[READ_BYTES];

    for (ssize_t len; (len = read(s->socket, bytes, sizeof bytes)) > 0;) {
        pthread_mutex_lock(&s->lock);
        s->reading = true;
        if (nghttp2_session_mem_recv(s->http, bytes, (size_t)len) < 0)
            errx(1, "etcd's reply is not HTTP/2");
        s->reading = false;
        flush(s);
        pthread_mutex_unlock(&s->lock);
    }
    return NULL;
}

static nghttp2_nv header(const char *name, const char *value)
{
    return (nghttp2_nv){(uint8_t *)name, (uint8_t *)value, strlen(name), strlen(value), 0};
}

static void send_request(void *session, struct request *r)
{
    struct session *s = session;

    if (r->operation == OP_WATCH && s->watching) {
        r->finished(r, DONE);
        return;
    }
    struct call *call = allocated(calloc(1, sizeof *call));
    /* A write that went to a dead leader would otherwise wait for seven seconds. */
    nghttp2_nv headers[] = {header(":method", "POST"),
                            header(":scheme", "http"),
                            header(":authority", "etcd"),
                            header(":path", encode(&call->body, r)),
                            header("content-type", "application/grpc"),
                            header("grpc-timeout", load_options.impatient ? "100m" : "1H")};

    call->request = r;
    pthread_mutex_lock(&s->lock);
    s->watching |= r->operation == OP_WATCH;
    if (nghttp2_submit_request(s->http, NULL, headers, COUNT(headers),
                               &(nghttp2_data_provider){{.ptr = call}, give_body}, call) < 0)
        errx(1, "cannot start a call");
    if (!s->reading)
        flush(s);
    pthread_mutex_unlock(&s->lock);
}

static void *open_session(const char *hosts, double wait_seconds)
{
    int fd = connect_loopback(hosts);
    nghttp2_session_callbacks *callbacks;

    (void)wait_seconds;
    if (fd < 0)
        return NULL;
    struct session *s = allocated(malloc(sizeof *s));
    *s = (struct session){.socket = fd, .lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP};
    nghttp2_session_callbacks_new(&callbacks);
    nghttp2_session_callbacks_set_on_header_callback(callbacks, on_header);
    nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, on_frame);
    nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_stream_end);
    nghttp2_session_client_new(&s->http, callbacks, s);
    nghttp2_session_callbacks_del(callbacks);
    nghttp2_submit_settings(s->http, NGHTTP2_FLAG_NONE, NULL, 0);
    nghttp2_session_set_local_window_size(s->http, NGHTTP2_FLAG_NONE, 0, NGHTTP2_MAX_WINDOW_SIZE);
    pthread_create(&s->reader, NULL, read_replies, s);
    return s;
}

static void close_session(void *session)
{
    struct session *s = session;

    shutdown(s->socket, SHUT_RDWR);
    pthread_join(s->reader, NULL);
    close(s->socket);
    nghttp2_session_del(s->http);
    buffer_free(&s->output);
    free(s);
}

const struct protocol etcd_protocol = {"etcd", open_session, send_request, close_session};
