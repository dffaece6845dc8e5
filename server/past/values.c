/* values.c: data that is stored apart from its versions. A value is named by its node and by the
 * commit that rewrote the node with it. Appends only make it longer, so it is stored once, when it
 * ends, and its earlier versions are prefixes of that. */
#include "server/past/state.h"

void values_add(struct past_store *s, const struct past_version *v)
{
    buffer_u64(&s->values, v->id);
    buffer_u64(&s->values, v->rewrite_zxid);
    buffer_sized(&s->values, v->data);
    s->unwritten_bytes += v->data.len;
}

void values_write(struct past_store *s)
{
    for (struct reader r = reader_of(buffer_bytes(&s->values)); reader_has_more(&r);) {
        uint64_t id = reader_u64(&r), zxid = reader_u64(&r);
        struct bytes value = reader_sized(&r);
        sqlite3_stmt *put = PAST_SQL(s, SQL_PUT_VALUE, id, zxid, past_checksum(value, id ^ zxid));

        database_bind_blob(put, 4, value);
        database_run(&s->db, put);
    }
}

bool values_read(struct past_store *s, const struct past_version *v, struct buffer *data)
{
    sqlite3_stmt *select = PAST_SQL(s, SQL_VALUE, v->id, v->rewrite_zxid);
    bool found = false;

    while (database_next(&s->db, select)) {
        struct bytes value = database_bytes(select, 0);

        found = past_verify(s, select, 1, past_checksum(value, v->id ^ v->rewrite_zxid)) &&
                value.len >= v->size;
        if (found)
            buffer_put(data, value.at, v->size);
    }
    return found;
}

void values_remove(struct past_store *s, uint64_t id, uint64_t first_zxid, uint64_t last_zxid)
{
    database_run(&s->db, PAST_SQL(s, SQL_REMOVE_VALUES, id, first_zxid, last_zxid));
}
