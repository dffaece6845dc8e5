/* node_codec.c: stats, entries and events on the wire. A zxid or a time is sent as its exclusive or
 * with one that it often equals, which makes a short varint. */
#include "lib/codec/node_codec.h"

#include "lib/codec/extras.h"
#include "lib/codec/varint.h"

#include <coord/wire.h>

static const struct extra stat_extras[] = {EXTRA(1, struct coord_stat, ttl_ms), {0}};
static const struct extra entry_extras[] = {{0}};
static const struct extra event_extras[] = {EXTRA(1, struct coord_event, fence), {0}};

enum { STAT_HAS_EXTRAS = 1 << 6 };
enum { ENTRY_HAS_DATA = 1 << 0, ENTRY_HAS_EXTRAS = 1 << 1 };

void coord_stat_encode(struct buffer *out, const struct coord_stat *stat, uint32_t version)
{
    bool has_extras = extras_are_due(stat_extras, stat, version);

    buffer_varint(out, stat->id);
    buffer_varint(out, stat->parent);
    buffer_varint(out, stat->czxid);
    buffer_varint(out, stat->mzxid ^ stat->czxid);
    buffer_varint(out, stat->pzxid ^ stat->czxid);
    buffer_varint(out, stat->rewrite_zxid ^ stat->mzxid);
    buffer_varint(out, stat->owner);
    buffer_u64(out, (uint64_t)stat->birth_ns);
    buffer_varint(out, (uint64_t)(stat->atime_ns ^ stat->birth_ns));
    buffer_varint(out, (uint64_t)(stat->mtime_ns ^ stat->birth_ns));
    buffer_varint(out, (uint64_t)(stat->ctime_ns ^ stat->mtime_ns));
    buffer_varint(out, stat->version);
    buffer_varint(out, stat->cversion);
    buffer_varint(out, stat->size);
    buffer_varint(out, stat->children);
    buffer_varint(out, stat->subdirectories);
    buffer_varint(out, stat->uid);
    buffer_varint(out, stat->gid);
    buffer_varint(out, stat->mode);
    buffer_u8(out, (uint8_t)(stat->kind | stat->life << 2 | stat->in_zk_subtree << 5 |
                             (has_extras ? STAT_HAS_EXTRAS : 0)));
    if (has_extras)
        extras_put(out, stat_extras, stat);
}

void coord_stat_decode(struct reader *r, struct coord_stat *stat)
{
    *stat = (struct coord_stat){.id = reader_varint(r)};
    stat->parent = reader_varint(r);
    stat->czxid = reader_varint(r);
    stat->mzxid = reader_varint(r) ^ stat->czxid;
    stat->pzxid = reader_varint(r) ^ stat->czxid;
    stat->rewrite_zxid = reader_varint(r) ^ stat->mzxid;
    stat->owner = reader_varint(r);
    stat->birth_ns = (int64_t)reader_u64(r);
    stat->atime_ns = (int64_t)reader_varint(r) ^ stat->birth_ns;
    stat->mtime_ns = (int64_t)reader_varint(r) ^ stat->birth_ns;
    stat->ctime_ns = (int64_t)reader_varint(r) ^ stat->mtime_ns;
    stat->version = reader_varint32(r);
    stat->cversion = reader_varint32(r);
    stat->size = (uint32_t)reader_varint_up_to(r, COORD_DATA_BYTES_MAX);
    stat->children = reader_varint32(r);
    stat->subdirectories = reader_varint32(r);
    stat->uid = reader_varint32(r);
    stat->gid = reader_varint32(r);
    stat->mode = (uint32_t)reader_varint_up_to(r, 07777);
    uint8_t bits = reader_u8(r);
    stat->kind = bits & 3;
    stat->life = bits >> 2 & 7;
    stat->in_zk_subtree = bits >> 5 & 1;
    r->failed |= stat->kind > COORD_SYMLINK || stat->life > COORD_CONTAINER || bits >> 7 != 0;
    if (bits & STAT_HAS_EXTRAS)
        extras_take(r, stat_extras, stat);
}

static struct bytes take_name(struct reader *r)
{
    return reader_take(r, reader_varint_up_to(r, COORD_NAME_BYTES_MAX));
}

void coord_entry_encode(struct buffer *out, const struct coord_entry *entry, uint32_t version)
{
    bool has_extras = extras_are_due(entry_extras, entry, version);

    coord_stat_encode(out, &entry->stat, version);
    buffer_counted(out, entry->name);
    buffer_u8(out, (entry->has_data ? ENTRY_HAS_DATA : 0) | (has_extras ? ENTRY_HAS_EXTRAS : 0));
    if (entry->has_data)
        buffer_counted(out, entry->data);
    if (has_extras)
        extras_put(out, entry_extras, entry);
}

void coord_entry_decode(struct reader *r, struct coord_entry *entry)
{
    *entry = (struct coord_entry){0};
    coord_stat_decode(r, &entry->stat);
    entry->name = take_name(r);
    uint64_t bits = reader_varint_up_to(r, ENTRY_HAS_DATA | ENTRY_HAS_EXTRAS);
    entry->has_data = bits & ENTRY_HAS_DATA;
    if (entry->has_data)
        entry->data = reader_take(r, reader_varint_up_to(r, COORD_DATA_BYTES_MAX));
    if (bits & ENTRY_HAS_EXTRAS)
        extras_take(r, entry_extras, entry);
}

void coord_event_encode(struct buffer *out, const struct coord_event *event, uint32_t version)
{
    /* For a grant, version 1 has one number for both zxid and fence, and its readers use that only
     * as the fence. */
    bool only_fence = event->kind == COORD_GRANTED && version == WIRE_VERSION_FIRST;

    buffer_u8(out, event->kind);
    buffer_varint(out, only_fence ? event->fence : event->zxid);
    if (event->kind == COORD_GRANTED) {
        buffer_varint(out, event->entry.stat.id);
        buffer_varint(out, event->lock_token);
    } else {
        coord_entry_encode(out, &event->entry, version);
    }
    if (event->kind == COORD_MOVED) {
        buffer_varint(out, event->from_parent);
        buffer_counted(out, event->from_name);
    }
    if (extras_are_due(event_extras, event, version))
        extras_put(out, event_extras, event);
}

void coord_event_decode(struct reader *r, struct coord_event *event)
{
    *event = (struct coord_event){.kind = (uint8_t)reader_varint_up_to(r, COORD_GRANTED)};
    event->zxid = reader_varint(r);
    if (event->kind == COORD_GRANTED) {
        event->entry.stat.id = reader_varint(r);
        event->lock_token = reader_varint(r);
    } else {
        coord_entry_decode(r, &event->entry);
    }
    if (event->kind == COORD_MOVED) {
        event->from_parent = reader_varint(r);
        event->from_name = take_name(r);
    }
    if (reader_has_more(r))
        extras_take(r, event_extras, event);
}
