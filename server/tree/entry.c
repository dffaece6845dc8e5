/* entry.c: encodes and decodes the entries of the replicated log. These bytes are stored. */
#include "server/tree/entry.h"

#include "lib/codec/varint.h"

static bool has_key(uint8_t kind)
{
    return kind >= TREE_OPEN_KEYED_SESSION && kind <= TREE_SET_KEY;
}

static void put_key_change(struct buffer *out, const struct tree_key_change *change)
{
    buffer_u8(out, change->action);
    buffer_u8(out, change->binding);
    buffer_varint(out, change->uid);
    buffer_varint(out, change->gid);
    buffer_counted(out, change->grants);
}

static void take_key_change(struct reader *r, struct tree_key_change *change)
{
    change->action = (uint8_t)reader_varint_up_to(r, TREE_KEY_REVOKE);
    change->binding = (uint8_t)reader_varint_up_to(r, TREE_KEY_ONE_USER);
    change->uid = reader_varint32(r);
    change->gid = reader_varint32(r);
    change->grants = reader_counted(r);
}

void tree_entry_encode(struct buffer *out, const struct tree_entry *entry)
{
    buffer_u8(out, entry->kind);
    buffer_varint(out, entry->session);
    buffer_u64(out, entry->client);
    if (has_key(entry->kind)) {
        buffer_counted(out, entry->key.name);
        buffer_varint(out, entry->key.lineage);
    }
    switch (entry->kind) {
    case TREE_OPEN_SESSION:
    case TREE_MOVE_SESSION:
    case TREE_OPEN_KEYED_SESSION:
    case TREE_MOVE_KEYED_SESSION:
        buffer_varint(out, entry->timeout_ms);
        buffer_counted(out, entry->host);
        buffer_counted(out, entry->password);
        break;
    case TREE_TXN:
        buffer_varint(out, entry->number);
        buffer_varint(out, entry->acked);
        buffer_put(out, entry->txn.at, entry->txn.len);
        break;
    case TREE_SET:
    case TREE_IMPORT:
        buffer_u8(out, entry->setting);
        buffer_u8(out, entry->check_only);
        buffer_counted(out, entry->value);
        break;
    case TREE_RESTORE:
        buffer_varint(out, entry->jump);
        break;
    case TREE_SET_KEY:
        put_key_change(out, &entry->key_change);
        break;
    case TREE_RAISE_RULES:
        buffer_varint(out, entry->rules);
        break;
    default:
        break;
    }
}

int tree_entry_decode(struct bytes input, struct tree_entry *entry)
{
    struct reader r = reader_of(input);

    *entry = (struct tree_entry){.kind = reader_u8(&r)};
    if (input.len == 0)
        return 0;
    if (entry->kind >= TREE_ENTRY_KINDS)
        return -EPROTO;
    entry->session = reader_varint(&r);
    entry->client = reader_u64(&r);
    if (has_key(entry->kind)) {
        entry->key.name = reader_take(&r, reader_varint_up_to(&r, KEY_NAME_BYTES_MAX));
        entry->key.lineage = reader_varint(&r);
    }
    switch (entry->kind) {
    case TREE_OPEN_SESSION:
    case TREE_MOVE_SESSION:
    case TREE_OPEN_KEYED_SESSION:
    case TREE_MOVE_KEYED_SESSION:
        entry->timeout_ms = reader_varint32(&r);
        entry->host = reader_counted(&r);
        entry->password = reader_counted(&r);
        r.failed |= entry->password.len > TREE_PASSWORD_BYTES;
        break;
    case TREE_TXN:
        entry->number = reader_varint(&r);
        entry->acked = reader_varint(&r);
        entry->txn = reader_take(&r, r.rest.len);
        break;
    case TREE_SET:
    case TREE_IMPORT:
        entry->setting = reader_u8(&r);
        entry->check_only = reader_u8(&r) != 0;
        entry->value = reader_counted(&r);
        break;
    case TREE_RESTORE:
        entry->jump = reader_varint(&r);
        break;
    case TREE_SET_KEY:
        take_key_change(&r, &entry->key_change);
        break;
    case TREE_RAISE_RULES:
        entry->rules = reader_varint32(&r);
        break;
    default:
        break;
    }
    return entry->rules > COORD_RULES_NEWEST ? -EPROTO : reader_finish(&r);
}

uint32_t tree_entry_rules(const struct tree_entry *entry)
{
    bool new_setting = entry->kind == TREE_SET && entry->setting > TREE_ZK_ROOT &&
                       entry->setting < TREE_SETTING_END;

    return entry->kind > TREE_RAISE_RULES || new_setting ? 2 : COORD_RULES_FIRST;
}

void tree_import_encode(struct buffer *out, const struct tree_import *node)
{
    buffer_counted(out, node->path);
    buffer_counted(out, node->data);
    buffer_counted(out, node->acl);
    buffer_u8(out, node->null_data);
    buffer_varint(out, node->sequence);
    buffer_varint(out, node->version);
    buffer_varint(out, node->cversion);
    buffer_varint(out, node->acl_version);
    buffer_u64(out, (uint64_t)node->birth_ns);
    buffer_u64(out, (uint64_t)node->written_ns);
}

void tree_import_decode(struct reader *r, struct tree_import *node)
{
    node->path = reader_counted(r);
    node->data = reader_counted(r);
    node->acl = reader_counted(r);
    node->null_data = reader_u8(r) != 0;
    node->sequence = reader_varint(r);
    node->version = reader_varint32(r);
    node->cversion = reader_varint32(r);
    node->acl_version = reader_varint32(r);
    node->birth_ns = (int64_t)reader_u64(r);
    node->written_ns = (int64_t)reader_u64(r);
}
