#include "server/tree/records/record.h"

#include "lib/base.h"
#include "lib/codec/varint.h"

/* The order of the columns is stored. */
#define COLUMN(table, field, type)                                                            \
    {                                                                                         \
#field, type, offsetof(struct record, table) + offsetof(struct table##_record, field) \
    }
#define NUMBER(table, field) COLUMN(table, field, RECORD_NUMBER)
#define TEXT(table, field) COLUMN(table, field, RECORD_TEXT)
#define BLOB(table, field) COLUMN(table, field, RECORD_BLOB)

static const struct record_column nodes[] = {
    NUMBER(node, id),           NUMBER(node, parent),
    TEXT(node, name),           NUMBER(node, kind),
    NUMBER(node, life),         NUMBER(node, flags),
    NUMBER(node, uid),          NUMBER(node, gid),
    NUMBER(node, mode),         NUMBER(node, owner),
    NUMBER(node, ttl_ms),       NUMBER(node, czxid),
    NUMBER(node, mzxid),        NUMBER(node, pzxid),
    NUMBER(node, rewrite_zxid), NUMBER(node, attribute_zxid),
    NUMBER(node, birth_ns),     NUMBER(node, atime_ns),
    NUMBER(node, mtime_ns),     NUMBER(node, ctime_ns),
    NUMBER(node, written_ns),   NUMBER(node, version),
    NUMBER(node, cversion),     NUMBER(node, acl_version),
    NUMBER(node, children),     NUMBER(node, subdirectories),
    NUMBER(node, sequence),     BLOB(node, acl),
    BLOB(node, data),
};

static const struct record_column sessions[] = {
    NUMBER(session, id),         NUMBER(session, client),    NUMBER(session, timeout_ms),
    NUMBER(session, moved_zxid), NUMBER(session, opened_ns), TEXT(session, host),
    BLOB(session, password),
};

static const struct record_column locks[] = {
    NUMBER(lock, serial), NUMBER(lock, node),   NUMBER(lock, session), NUMBER(lock, token),
    NUMBER(lock, pid),    NUMBER(lock, shared), NUMBER(lock, fence),   NUMBER(lock, since_ns),
};

static const struct record_column reservations[] = {
    NUMBER(reservation, serial),  NUMBER(reservation, parent), TEXT(reservation, name),
    NUMBER(reservation, session), NUMBER(reservation, uid),    NUMBER(reservation, life),
};

static const struct record_column settings[] = {
    NUMBER(setting, setting),
    NUMBER(setting, zxid),
    TEXT(setting, value),
};

static const struct record_column clients[] = {
    NUMBER(client, id),
    NUMBER(client, session),
    NUMBER(client, first_session),
    NUMBER(client, last_number),
    NUMBER(client, forgotten_number),
    NUMBER(client, forget_ns),
    NUMBER(client, digest),
    BLOB(client, results),
    BLOB(client, registrations),
};

static const struct record_column counters[] = {
    NUMBER(counters, one),     NUMBER(counters, zxid),        NUMBER(counters, digest),
    NUMBER(counters, next_id), NUMBER(counters, next_serial), NUMBER(counters, zk_root),
    NUMBER(counters, clients), NUMBER(counters, jump_zxid),   NUMBER(counters, jump),
};

_Static_assert(COUNT(nodes) <= RECORD_COLUMNS_MAX, "the widest table fits");

const struct record_schema record_schema[RECORD_TABLES] = {
    [RECORD_NODE] = {"nodes", COUNT(nodes), nodes},
    [RECORD_SESSION] = {"sessions", COUNT(sessions), sessions},
    [RECORD_LOCK] = {"locks", COUNT(locks), locks},
    [RECORD_RESERVATION] = {"reservations", COUNT(reservations), reservations},
    [RECORD_SETTING] = {"settings", COUNT(settings), settings},
    [RECORD_CLIENT] = {"clients", COUNT(clients), clients},
    [RECORD_COUNTERS] = {"counters", COUNT(counters), counters},
};

uint64_t record_number(const struct record *r, const struct record_column *column)
{
    uint64_t value;
    memcpy(&value, (const char *)r + column->offset, sizeof value);
    return value;
}

struct bytes record_bytes(const struct record *r, const struct record_column *column)
{
    struct bytes value;
    memcpy(&value, (const char *)r + column->offset, sizeof value);
    return value;
}

void record_set_number(struct record *r, const struct record_column *column, uint64_t value)
{
    memcpy((char *)r + column->offset, &value, sizeof value);
}

void record_set_bytes(struct record *r, const struct record_column *column, struct bytes value)
{
    memcpy((char *)r + column->offset, &value, sizeof value);
}

static size_t columns_in(const struct record *r)
{
    return r->deleted ? 1 : record_schema[r->table].column_count;
}

void record_encode(struct buffer *run, const struct record *r)
{
    const struct record_column *column = record_schema[r->table].columns;

    buffer_u8(run, (uint8_t)(r->table << 1 | r->deleted));
    for (size_t left = columns_in(r); left > 0; left--, column++) {
        if (column->type == RECORD_NUMBER)
            buffer_varint(run, record_number(r, column));
        else
            buffer_counted(run, record_bytes(r, column));
    }
}

bool record_decode(struct reader *run, struct record *r)
{
    if (!reader_has_more(run))
        return false;
    uint64_t head = reader_varint_up_to(run, 2 * RECORD_TABLES - 1);
    *r = (struct record){.table = (uint8_t)(head >> 1), .deleted = head & 1};

    const struct record_column *column = record_schema[r->table].columns;
    for (size_t left = columns_in(r); left > 0; left--, column++) {
        if (column->type == RECORD_NUMBER)
            record_set_number(r, column, reader_varint(run));
        else
            record_set_bytes(r, column, reader_counted(run));
    }
    return !run->failed;
}
