/* wire.c: encodes and decodes frames, by a table of the fields that each type has. */
#include <coord/wire.h>

#include "lib/base.h"
#include "lib/codec/extras.h"

enum { WIRE_MAGIC = 0x43524446, ERRNO_MAX = 4095 }; /* "CRDF" */

/* Fields travel in this order. */
enum field {
    KNOWN = 1 << 0, /* Takes no bytes. Marks a valid type that has no other field. */
    ERROR = 1 << 1,
    SESSION_ID = 1 << 2,
    NUMBER = 1 << 3,
    ACKNOWLEDGED = 1 << 4,
    ZXID = 1 << 5,
    USAGE = 1 << 6,
    TEXT = 1 << 7,
    VERSION = 1 << 8,
    OPEN = 1 << 9,
    QUERY = 1 << 10,
    MEMBER = 1 << 11,
    STATUS = 1 << 12,
    SESSION = 1 << 13,
    PAYLOAD = 1 << 14,
    /* These take no bytes either. They mark what clients send. */
    REQUEST = 1 << 15,
    ADMIN = 1 << 16,
    RARE = VERSION | OPEN | QUERY | MEMBER | STATUS | SESSION,
};

static const unsigned fields_of[] = {
    [WIRE_HELLO] = REQUEST | VERSION,
    [WIRE_BYE] = ERROR | TEXT,
    [WIRE_OPEN] = REQUEST | OPEN,
    [WIRE_TXN] = REQUEST | SESSION_ID | NUMBER | ACKNOWLEDGED | PAYLOAD,
    [WIRE_QUERY] = REQUEST | QUERY,
    [WIRE_UNSUBSCRIBE] = REQUEST | NUMBER,
    [WIRE_SYNC] = REQUEST | NUMBER,
    [WIRE_PING] = REQUEST | NUMBER,
    [WIRE_CLOSE] = REQUEST,
    [WIRE_OPENED] = SESSION_ID | ZXID | USAGE,
    [WIRE_MEMBERS] = PAYLOAD,
    [WIRE_RESULT] = NUMBER | PAYLOAD,
    [WIRE_ANSWER] = PAYLOAD,
    [WIRE_EVENT] = PAYLOAD,
    [WIRE_COMMIT] = ZXID,
    [WIRE_SYNCED] = NUMBER | ZXID | USAGE,
    [WIRE_PONG] = NUMBER | ZXID | USAGE,
    [WIRE_WAITING] = KNOWN,
    [WIRE_ENDED] = KNOWN,
    [WIRE_ASK_STATUS] = ADMIN,
    [WIRE_ASK_SESSIONS] = ADMIN,
    [WIRE_ASK_BACKUP] = ADMIN,
    [WIRE_EXPIRE] = ADMIN | NUMBER,
    [WIRE_MEMBER_ADD] = ADMIN | MEMBER,
    [WIRE_MEMBER_REMOVE] = ADMIN | MEMBER,
    [WIRE_PROPOSE] = ADMIN | PAYLOAD,
    [WIRE_STATUS] = ZXID | USAGE | STATUS,
    [WIRE_SESSION] = SESSION,
    [WIRE_CHUNK] = PAYLOAD,
    [WIRE_DONE] = ERROR | NUMBER | ZXID | TEXT,
    [WIRE_RULES] = NUMBER,
    [WIRE_ASK_PAST] = REQUEST | PAYLOAD,
    [WIRE_PAST_ANSWER] = PAYLOAD,
    [WIRE_ASK_KEYS] = ADMIN | TEXT,
    [WIRE_ASK_LOCKS] = ADMIN,
    [WIRE_LOCK] = KNOWN,
};

static const struct extra status_extras[] = {
    EXTRA(1, struct wire_frame, status.rules),
    EXTRA(2, struct wire_frame, status.speaks),
    EXTRA(3, struct wire_frame, status.learners),
    {0},
};

static const struct extra query_extras[] = {
    EXTRA(1, struct wire_frame, query.lock_flags),
    EXTRA(2, struct wire_frame, query.lock_owner),
    EXTRA(3, struct wire_frame, query.range_start),
    EXTRA(4, struct wire_frame, query.range_end),
    {0},
};

static const struct extra progress_extras[] = {
    EXTRA(1, struct wire_frame, usage.directory_quotas),
    {0},
};

static const struct extra opened_extras[] = {
    EXTRA(1, struct wire_frame, usage.directory_quotas),
    EXTRA(2, struct wire_frame, key.name),
    EXTRA(3, struct wire_frame, key.zxid),
    EXTRA(4, struct wire_frame, key.is_limited),
    {0},
};

static const struct extra open_extras[] = {
    EXTRA(1, struct wire_frame, open.release),
    {0},
};

static const struct extra session_extras[] = {
    EXTRA(1, struct wire_frame, session.key),
    EXTRA(2, struct wire_frame, session.server),
    EXTRA(3, struct wire_frame, session.address),
    EXTRA(4, struct wire_frame, session.release),
    EXTRA(5, struct wire_frame, session.has_heartbeat),
    EXTRA(6, struct wire_frame, session.heartbeat_ms),
    {0},
};

static const struct extra lock_extras[] = {
    EXTRA(1, struct wire_frame, lock.node),
    EXTRA(2, struct wire_frame, lock.serial),
    EXTRA(3, struct wire_frame, lock.path),
    EXTRA(4, struct wire_frame, lock.session),
    EXTRA(5, struct wire_frame, lock.pid),
    EXTRA(6, struct wire_frame, lock.age_ms),
    EXTRA(7, struct wire_frame, lock.fence),
    EXTRA(8, struct wire_frame, lock.host),
    EXTRA(9, struct wire_frame, lock.shared),
    EXTRA(10, struct wire_frame, lock.is_range),
    EXTRA(11, struct wire_frame, lock.start),
    EXTRA(12, struct wire_frame, lock.end),
    {0},
};

/* Extras come at the end of a frame. A frame with a payload has none: its payload can grow
 * instead. */
static const struct extra *const extras_of[COUNT(fields_of)] = {
    [WIRE_QUERY] = query_extras,     [WIRE_OPENED] = opened_extras, [WIRE_SYNCED] = progress_extras,
    [WIRE_PONG] = progress_extras,   [WIRE_STATUS] = status_extras, [WIRE_OPEN] = open_extras,
    [WIRE_SESSION] = session_extras, [WIRE_LOCK] = lock_extras,
};

bool wire_is_admin_request(uint8_t type)
{
    return type < COUNT(fields_of) && fields_of[type] & ADMIN;
}

void wire_error_put(struct buffer *out, int error)
{
    buffer_u32(out, (uint32_t)-error);
}

int wire_error_take(struct reader *r)
{
    uint32_t number = reader_u32(r);

    r->failed |= number > ERRNO_MAX;
    return r->failed ? 0 : -(int)number;
}

static struct bytes take_short_text(struct reader *r)
{
    struct bytes text = reader_sized(r);

    r->failed |= text.len > WIRE_TEXT_BYTES_MAX;
    return r->failed ? (struct bytes){0} : text;
}

void wire_member_put(struct buffer *out, const struct wire_member *member)
{
    buffer_u32(out, member->id);
    buffer_u8(out, member->observer);
    buffer_sized(out, member->address);
}

void wire_member_take(struct reader *r, struct wire_member *member)
{
    member->id = reader_u32(r);
    member->observer = reader_u8(r);
    member->address = take_short_text(r);
}

static void put_rare_fields(struct buffer *out, const struct wire_frame *f, unsigned fields)
{
    if (fields & VERSION) {
        buffer_u32(out, WIRE_MAGIC);
        buffer_u32(out, f->version);
    }
    if (fields & OPEN) {
        buffer_u64(out, f->open.client);
        buffer_u64(out, f->open.session);
        buffer_u64(out, f->open.zxid);
        buffer_u32(out, f->open.timeout_ms);
        buffer_sized(out, f->open.host);
    }
    if (fields & QUERY) {
        buffer_u8(out, f->query.kind);
        buffer_u8(out, f->query.subscribe);
        buffer_u64(out, f->query.at);
        buffer_u64(out, f->query.since_zxid);
        buffer_sized(out, f->query.path);
        buffer_sized(out, f->query.cursor);
    }
    if (fields & MEMBER)
        wire_member_put(out, &f->member);
    if (fields & STATUS) {
        buffer_u32(out, f->status.id);
        buffer_u32(out, f->status.leader);
        buffer_u8(out, f->status.role);
        buffer_u64(out, f->status.connections);
    }
    if (fields & SESSION) {
        buffer_u64(out, f->session.id);
        buffer_u64(out, f->session.ephemerals);
        buffer_u64(out, f->session.locks);
        buffer_u32(out, f->session.timeout_ms);
        buffer_sized(out, f->session.host);
    }
}

static void take_rare_fields(struct reader *r, struct wire_frame *f, unsigned fields)
{
    if (fields & VERSION) {
        uint32_t magic = reader_u32(r);

        r->failed |= magic != WIRE_MAGIC;
        f->version = reader_u32(r);
    }
    if (fields & OPEN) {
        f->open.client = reader_u64(r);
        f->open.session = reader_u64(r);
        f->open.zxid = reader_u64(r);
        f->open.timeout_ms = reader_u32(r);
        f->open.host = take_short_text(r);
    }
    if (fields & QUERY) {
        f->query.kind = reader_u8(r);
        f->query.subscribe = reader_u8(r);
        f->query.at = reader_u64(r);
        f->query.since_zxid = reader_u64(r);
        f->query.path = reader_sized(r);
        f->query.cursor = reader_sized(r);
    }
    if (fields & MEMBER)
        wire_member_take(r, &f->member);
    if (fields & STATUS) {
        f->status.id = reader_u32(r);
        f->status.leader = reader_u32(r);
        f->status.role = reader_u8(r);
        f->status.connections = reader_u64(r);
        r->failed |= f->status.role > WIRE_OBSERVER;
    }
    if (fields & SESSION) {
        f->session.id = reader_u64(r);
        f->session.ephemerals = reader_u64(r);
        f->session.locks = reader_u64(r);
        f->session.timeout_ms = reader_u32(r);
        f->session.host = take_short_text(r);
    }
}

size_t wire_begin(struct buffer *out, const struct wire_frame *f)
{
    INVARIANT(f->type < COUNT(fields_of) && fields_of[f->type]);
    unsigned fields = fields_of[f->type];
    size_t opened = buffer_open_sized(out);

    buffer_u8(out, f->type);
    if (fields & ERROR)
        wire_error_put(out, f->error);
    if (fields & SESSION_ID)
        buffer_u64(out, f->session_id);
    if (fields & NUMBER)
        buffer_u64(out, f->number);
    if (fields & ACKNOWLEDGED)
        buffer_u64(out, f->acknowledged);
    if (fields & ZXID)
        buffer_u64(out, f->zxid);
    if (fields & USAGE) {
        buffer_u64(out, f->usage.used_bytes);
        buffer_u64(out, f->usage.quota_bytes);
        buffer_u64(out, f->usage.nodes);
        buffer_u64(out, f->usage.sessions);
    }
    if (fields & TEXT)
        buffer_sized(out, f->text);
    if (fields & RARE)
        put_rare_fields(out, f, fields);
    if (fields & PAYLOAD)
        buffer_put(out, f->payload.at, f->payload.len);
    else if (extras_are_due(extras_of[f->type], f, f->version))
        extras_put(out, extras_of[f->type], f);
    return opened;
}

void wire_put(struct buffer *out, const struct wire_frame *frame)
{
    buffer_close_sized(out, wire_begin(out, frame));
}

static int decode(struct bytes body, struct wire_frame *f)
{
    struct reader r = reader_of(body);

    memset(f, 0, sizeof *f); /* All of the union too, for the extras that are left out. */
    f->type = reader_u8(&r);
    unsigned fields = f->type < COUNT(fields_of) ? fields_of[f->type] : 0;
    if (!fields)
        return -EBADMSG;
    if (fields & ERROR)
        f->error = wire_error_take(&r);
    if (fields & SESSION_ID)
        f->session_id = reader_u64(&r);
    if (fields & NUMBER)
        f->number = reader_u64(&r);
    if (fields & ACKNOWLEDGED)
        f->acknowledged = reader_u64(&r);
    if (fields & ZXID)
        f->zxid = reader_u64(&r);
    if (fields & USAGE) {
        f->usage.used_bytes = reader_u64(&r);
        f->usage.quota_bytes = reader_u64(&r);
        f->usage.nodes = reader_u64(&r);
        f->usage.sessions = reader_u64(&r);
    }
    if (fields & TEXT)
        f->text = reader_sized(&r);
    if (fields & RARE)
        take_rare_fields(&r, f, fields);
    if (fields & PAYLOAD)
        f->payload = reader_take(&r, r.rest.len);
    if (reader_has_more(&r) && !extras_take(&r, extras_of[f->type], f) &&
        fields & (REQUEST | ADMIN))
        return -EBADMSG;
    return reader_finish(&r);
}

int wire_take(struct bytes *input, struct wire_frame *frame)
{
    struct bytes body;
    int error = bytes_take_frame(input, WIRE_FRAME_BYTES_MAX, &body);

    return error != 0 ? error : decode(body, frame);
}
