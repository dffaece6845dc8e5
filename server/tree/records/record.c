/* record.c: the columns of each of the tree's tables, and the encoding of a row. */
#include "server/tree/records/record.h"

#include "lib/base.h"
#include "lib/codec/varint.h"

/* A record's first byte is its table, shifted left by one, and these bits. With HEAD_WIDENED, the
 * number of columns follows. */
enum { HEAD_DELETED = 1 << 0, HEAD_WIDENED = 1 << 6 };

_Static_assert(RECORD_TABLES << 1 <= HEAD_WIDENED, "a table's number fits the head");

/* The order of the columns is stored: a new one goes at the end. */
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
    BLOB(node, data),           TEXT(node, long_name),
};

static const struct record_column sessions[] = {
    NUMBER(session, id),         NUMBER(session, client),    NUMBER(session, timeout_ms),
    NUMBER(session, moved_zxid), NUMBER(session, opened_ns), TEXT(session, host),
    BLOB(session, password),     TEXT(session, key),         NUMBER(session, lineage),
    NUMBER(session, ousted),     BLOB(session, vacancies),   NUMBER(session, ending),
};

static const struct record_column locks[] = {
    NUMBER(lock, serial), NUMBER(lock, node),   NUMBER(lock, session),     NUMBER(lock, token),
    NUMBER(lock, pid),    NUMBER(lock, shared), NUMBER(lock, fence),       NUMBER(lock, since_ns),
    NUMBER(lock, kind),   NUMBER(lock, owner),  NUMBER(lock, range_start), NUMBER(lock, range_end),
};

static const struct record_column reservations[] = {
    NUMBER(reservation, serial),  NUMBER(reservation, parent), TEXT(reservation, name),
    NUMBER(reservation, session), NUMBER(reservation, uid),    NUMBER(reservation, life),
    NUMBER(reservation, kind),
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
    BLOB(client, id_blocks),
};

static const struct record_column counters[] = {
    NUMBER(counters, one),     NUMBER(counters, zxid),        NUMBER(counters, digest),
    NUMBER(counters, next_id), NUMBER(counters, next_serial), NUMBER(counters, zk_root),
    NUMBER(counters, clients), NUMBER(counters, jump_zxid),   NUMBER(counters, jump),
    NUMBER(counters, rules),   NUMBER(counters, last_fence),
};

static const struct record_column keys[] = {
    NUMBER(host_key, serial),       TEXT(host_key, name),           NUMBER(host_key, lineage),
    NUMBER(host_key, revoked_zxid), NUMBER(host_key, changed_zxid), NUMBER(host_key, is_bound),
    NUMBER(host_key, uid),          NUMBER(host_key, gid),          BLOB(host_key, grants),
};

static const struct record_column quotas[] = {NUMBER(quota, node), NUMBER(quota, bytes)};

static const struct record_column stages[] = {
    NUMBER(stage, serial),   NUMBER(stage, session), NUMBER(stage, token),
    NUMBER(stage, op_count), BLOB(stage, txn),
};

_Static_assert(COUNT(nodes) <= RECORD_COLUMNS_MAX, "the widest table fits");

const struct record_schema record_schema[RECORD_TABLES] = {
    [RECORD_NODE] = {"nodes", COUNT(nodes), 29, nodes},
    [RECORD_SESSION] = {"sessions", COUNT(sessions), 7, sessions},
    [RECORD_LOCK] = {"locks", COUNT(locks), 8, locks},
    [RECORD_RESERVATION] = {"reservations", COUNT(reservations), 6, reservations},
    [RECORD_SETTING] = {"settings", COUNT(settings), 3, settings},
    [RECORD_CLIENT] = {"clients", COUNT(clients), 9, clients},
    [RECORD_COUNTERS] = {"counters", COUNT(counters), 9, counters},
    [RECORD_KEY] = {"keys", COUNT(keys), 9, keys},
    [RECORD_QUOTA] = {"quotas", COUNT(quotas), 2, quotas},
    [RECORD_STAGE] = {"stages", COUNT(stages), 5, stages},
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

static bool is_filled(const struct record *r, const struct record_column *column)
{
    return column->type == RECORD_NUMBER ? record_number(r, column) != 0
                                         : record_bytes(r, column).len > 0;
}

size_t record_width(const struct record *r)
{
    const struct record_schema *schema = &record_schema[r->table];
    size_t width = schema->column_count;

    if (r->deleted)
        return 1;
    while (width > schema->original_count && !is_filled(r, &schema->columns[width - 1]))
        width--;
    return width;
}

void record_encode(struct buffer *run, const struct record *r)
{
    const struct record_column *column = record_schema[r->table].columns;
    size_t width = record_width(r);
    bool widened = width > record_schema[r->table].original_count;

    buffer_u8(run, (uint8_t)(r->table << 1 | (r->deleted ? HEAD_DELETED : 0) |
                             (widened ? HEAD_WIDENED : 0)));
    if (widened)
        buffer_varint(run, width);
    for (size_t left = width; left > 0; left--, column++) {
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
    uint8_t head = reader_u8(run);
    memset(r, 0, sizeof *r); /* All of the union, for the columns that are left out. */
    r->table = (uint8_t)((head & ~HEAD_WIDENED) >> 1);
    r->deleted = head & HEAD_DELETED;
    run->failed |= r->table >= RECORD_TABLES;
    if (run->failed)
        return false;

    const struct record_schema *schema = &record_schema[r->table];
    size_t width = r->deleted ? 1 : schema->original_count;
    if (head & HEAD_WIDENED)
        width = reader_varint_up_to(run, schema->column_count);
    for (const struct record_column *c = schema->columns; c < schema->columns + width; c++) {
        if (c->type == RECORD_NUMBER)
            record_set_number(r, c, reader_varint(run));
        else
            record_set_bytes(r, c, reader_counted(run));
    }
    run->failed |= width != record_width(r); /* A row has one encoding, which is checksummed. */
    return !run->failed;
}
