/* txn.c: transactions and their results, as they are sent and stored. An operation is its kind, a
 * mask of its fields that are not zero, and those fields. A union is one field, listed here by its
 * first member. */
#include <coord/wire.h>

#include "lib/codec/extras.h"
#include "lib/codec/node_codec.h"
#include "lib/codec/varint.h"

enum { ERRNO_MAX = 4095 };

_Static_assert(ENOTEMPTY == 39 && ESTALE == 116 && EKEYEXPIRED == 127,
               "errors are sent and stored as Linux's generic numbers, which MIPS and SPARC lack");

/* Each field with its bit, which is stored: never change one. The common ones fit one byte. */
#define OP_FIELDS(NUMBER, BYTES)        \
    NUMBER(0, flags, UINT32_MAX)        \
    NUMBER(1, at, UINT64_MAX)           \
    BYTES(2, path)                      \
    BYTES(3, data)                      \
    NUMBER(4, version, UINT32_MAX)      \
    NUMBER(5, life, UINT8_MAX)          \
    BYTES(6, acl)                       \
    NUMBER(7, id, UINT64_MAX)           \
    NUMBER(8, node_kind, UINT8_MAX)     \
    NUMBER(9, mode, UINT32_MAX)         \
    NUMBER(10, uid, UINT32_MAX)         \
    NUMBER(11, gid, UINT32_MAX)         \
    NUMBER(12, atime_ns, UINT64_MAX)    \
    NUMBER(13, mtime_ns, UINT64_MAX)    \
    NUMBER(14, ttl_ms, UINT64_MAX)      \
    NUMBER(15, restores, UINT64_MAX)    \
    NUMBER(16, to, UINT64_MAX)          \
    BYTES(17, to_path)                  \
    NUMBER(18, mzxid, UINT64_MAX)       \
    NUMBER(19, fence, UINT64_MAX)       \
    NUMBER(20, lock_token, UINT64_MAX)  \
    NUMBER(21, pid, UINT32_MAX)         \
    NUMBER(22, lock_owner, UINT64_MAX)  \
    NUMBER(23, range_start, UINT64_MAX) \
    NUMBER(24, range_end, UINT64_MAX)   \
    NUMBER(25, quota_bytes, INT64_MAX)

#define COUNT_FIELD(...) +1 /* NOLINT(bugprone-macro-parentheses): a term of the sum below. */
enum { OP_FIELD_COUNT = 0 OP_FIELDS(COUNT_FIELD, COUNT_FIELD) };

/* What each version of the rules knows. Only the newest row may change, until it is released. */
static const struct vocabulary {
    uint8_t op_kinds, op_fields;
    uint32_t op_flags, ops_max;
} vocabularies[COORD_RULES_NEWEST + 1] = {
    [COORD_RULES_FIRST] = {COORD_OP_SET_ACL + 1, 22, (1 << 21) - 1, 1024},
    [COORD_RULES_NEWEST] = {COORD_OP_KINDS, OP_FIELD_COUNT, COORD_OP_FLAGS, COORD_TXN_OPS_MAX},
};

static const struct extra op_result_extras[] = {{0}};

#define MARK_NUMBER(bit, field, max) mask |= (uint64_t)(op->field != 0) << (bit);
#define MARK_BYTES(bit, field) mask |= (uint64_t)(op->field.len != 0) << (bit);
#define PUT_NUMBER(bit, field, max) \
    if (mask >> (bit)&1)            \
        buffer_varint(out, (uint64_t)op->field);
#define PUT_BYTES(bit, field) \
    if (mask >> (bit)&1)      \
        buffer_counted(out, op->field);
#define TAKE_NUMBER(bit, field, max) \
    op->field = mask >> (bit)&1 ? (typeof(op->field))reader_varint_up_to(r, max) : 0;
#define TAKE_BYTES(bit, field) op->field = mask >> (bit)&1 ? reader_counted(r) : (struct bytes){0};

static void op_encode(struct buffer *out, const struct coord_op *op)
{
    uint64_t mask = 0;

    OP_FIELDS(MARK_NUMBER, MARK_BYTES)
    buffer_u8(out, op->kind);
    buffer_varint(out, mask);
    OP_FIELDS(PUT_NUMBER, PUT_BYTES)
}

static void op_decode(struct reader *r, const struct vocabulary *known, struct coord_op *op)
{
    op->kind = (uint8_t)reader_varint_up_to(r, known->op_kinds - 1U);
    uint64_t mask = reader_varint_up_to(r, (UINT64_C(1) << known->op_fields) - 1);
    OP_FIELDS(TAKE_NUMBER, TAKE_BYTES)
}

void coord_txn_encode(struct buffer *out, const struct coord_txn *txn)
{
    buffer_varint(out, txn->op_count);
    buffer_varint(out, txn->caller.group_count);
    buffer_u8(out, txn->caller.kind);
    buffer_varint(out, txn->caller.uid);
    buffer_counted(out, txn->caller.identities);
    for (uint32_t i = 0; i < txn->caller.group_count; i++)
        buffer_varint(out, txn->caller.groups[i]);
    for (uint32_t i = 0; i < txn->op_count; i++)
        op_encode(out, &txn->ops[i]);
}

static void *reuse(struct buffer *scratch, size_t bytes)
{
    scratch->len = 0;
    buffer_reserve(scratch, bytes + 1);
    return scratch->at;
}

static int txn_decode(const struct vocabulary *known, struct bytes input, struct buffer *scratch,
                      struct coord_txn *txn)
{
    struct reader r = reader_of(input);
    uint32_t op_count = reader_varint32(&r);
    uint32_t group_count = reader_varint32(&r);

    *txn = (struct coord_txn){0};
    if (input.len > COORD_TXN_BYTES_MAX || op_count > known->ops_max ||
        group_count > COORD_GROUPS_MAX)
        return -E2BIG;
    struct coord_op *ops = reuse(scratch, op_count * sizeof *ops + group_count * sizeof(uint32_t));
    uint32_t *groups = (uint32_t *)(ops + op_count);

    txn->caller.kind = (uint8_t)reader_varint_up_to(&r, COORD_CALLER_ZK);
    txn->caller.uid = reader_varint32(&r);
    txn->caller.identities = reader_counted(&r);
    txn->caller.group_count = group_count;
    txn->caller.groups = groups;
    txn->op_count = op_count;
    txn->ops = ops;
    for (uint32_t i = 0; i < group_count; i++)
        groups[i] = reader_varint32(&r);
    for (uint32_t i = 0; i < op_count; i++)
        op_decode(&r, known, &ops[i]);
    return reader_finish(&r);
}

int coord_txn_decode_under(uint32_t rules, struct bytes input, struct buffer *scratch,
                           struct coord_txn *txn)
{
    return txn_decode(&vocabularies[rules], input, scratch, txn);
}

int coord_txn_decode_large(struct bytes input, struct buffer *scratch, struct coord_txn *txn)
{
    struct vocabulary known = vocabularies[COORD_RULES_NEWEST];

    known.ops_max = COORD_ZK_TXN_OPS_MAX;
    return txn_decode(&known, input, scratch, txn);
}

int coord_txn_decode(struct bytes input, struct buffer *scratch, struct coord_txn *txn)
{
    return coord_txn_decode_under(COORD_RULES_NEWEST, input, scratch, txn);
}

uint32_t coord_op_flags_under(uint32_t rules)
{
    return vocabularies[rules].op_flags;
}

/* The first rules pass over these flags, and would take the reservation for an exclusive one. */
static bool names_kind_of_reservation(const struct coord_op *op)
{
    if (op->kind == COORD_OP_CREATE)
        return op->flags & COORD_RESERVED && op->flags & COORD_OPEN_EXISTING;
    return (op->kind == COORD_OP_RESERVE || op->kind == COORD_OP_UNRESERVE) &&
           op->flags & (COORD_OPEN_EXISTING | COORD_SEQUENTIAL);
}

bool coord_txn_needs_newer_rules(uint32_t rules, struct bytes input, struct buffer *scratch)
{
    struct coord_txn txn;

    if (rules == COORD_RULES_NEWEST)
        return false;
    if (coord_txn_decode_under(rules, input, scratch, &txn) != 0)
        return coord_txn_decode(input, scratch, &txn) == 0;
    for (uint32_t i = 0; i < txn.op_count; i++)
        if (txn.ops[i].flags & COORD_OP_FLAGS & ~coord_op_flags_under(rules) ||
            (rules == COORD_RULES_FIRST && names_kind_of_reservation(&txn.ops[i])))
            return true;
    return false;
}

/* The extras come last, each after the index of its operation. */
void wire_result_put(struct buffer *out, const struct coord_result *result, uint32_t version)
{
    buffer_varint(out, (uint32_t)-result->error);
    buffer_varint(out, result->failed_op);
    buffer_varint(out, result->zxid);
    buffer_varint(out, result->op_count);
    for (uint32_t i = 0; i < result->op_count; i++) {
        coord_stat_encode(out, &result->ops[i].stat, version);
        buffer_counted(out, result->ops[i].name);
        buffer_varint(out, result->ops[i].fence);
    }
    for (uint32_t i = 0; i < result->op_count; i++) {
        if (extras_are_due(op_result_extras, &result->ops[i], version)) {
            buffer_varint(out, i);
            extras_put(out, op_result_extras, &result->ops[i]);
        }
    }
}

void coord_result_encode(struct buffer *out, const struct coord_result *result)
{
    wire_result_put(out, result, WIRE_VERSION);
}

static int result_decode(uint32_t ops_max, struct bytes input, struct buffer *scratch,
                         struct coord_result *result)
{
    struct reader r = reader_of(input);

    *result = (struct coord_result){.error = -(int)reader_varint_up_to(&r, ERRNO_MAX)};
    result->failed_op = reader_varint32(&r);
    result->zxid = reader_varint(&r);
    uint32_t op_count = reader_varint32(&r);
    if (op_count > ops_max)
        return -E2BIG;
    struct coord_op_result *ops = reuse(scratch, op_count * sizeof *ops);

    result->op_count = op_count;
    result->ops = ops;
    for (uint32_t i = 0; i < op_count; i++) {
        ops[i] = (struct coord_op_result){0};
        coord_stat_decode(&r, &ops[i].stat);
        ops[i].name = reader_take(&r, reader_varint_up_to(&r, COORD_NAME_BYTES_MAX));
        ops[i].fence = reader_varint(&r);
    }
    while (op_count > 0 && reader_has_more(&r))
        extras_take(&r, op_result_extras, &ops[reader_varint_up_to(&r, op_count - 1)]);
    return reader_finish(&r);
}

int coord_result_decode(struct bytes input, struct buffer *scratch, struct coord_result *result)
{
    return result_decode(COORD_TXN_OPS_MAX, input, scratch, result);
}

int coord_result_decode_large(struct bytes input, struct buffer *scratch,
                              struct coord_result *result)
{
    return result_decode(COORD_ZK_TXN_OPS_MAX, input, scratch, result);
}
