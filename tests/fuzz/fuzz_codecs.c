/* Each decoder by itself; the first byte picks one. Where there is an encoder, what was decoded
 * must encode to bytes that decode again. */
#include "lib/codec/node_codec.h"
#include "server/tree/tree.h"
#include "server/tree/zk/acl.h"
#include "server/zab/batch.h"
#include "server/zab/members.h"
#include "server/zab/message.h"
#include "server/zk/protocol.h"
#include "tests/fuzz/fuzz.h"

#include <coord/wire.h>

static struct buffer scratch;

/* Each returns whether the input was sound. One that has an encoder then encodes it to `out`. */

static bool frame(struct bytes input, struct buffer *out)
{
    struct wire_frame decoded;

    return wire_take(&input, &decoded) == 0 && (wire_put(out, &decoded), true);
}

static bool answer(struct bytes input, struct buffer *out)
{
    struct coord_answer decoded;

    if (wire_answer_decode(input, &scratch, &decoded) != 0)
        return false;
    wire_answer_put_head(out, &decoded, WIRE_VERSION);
    for (uint32_t i = 0; i < decoded.child_count; i++)
        wire_answer_put_child(out, &decoded.children[i], WIRE_VERSION);
    for (uint32_t i = 0; i < decoded.lock_count; i++)
        wire_answer_put_lock(out, &decoded.locks[i], WIRE_VERSION);
    wire_answer_put_end(out, &decoded, decoded.cursor.len > 0, WIRE_VERSION);
    return true;
}

static bool txn(struct bytes input, struct buffer *out)
{
    struct coord_txn decoded;

    return coord_txn_decode(input, &scratch, &decoded) == 0 &&
           (coord_txn_encode(out, &decoded), true);
}

static bool result(struct bytes input, struct buffer *out)
{
    struct coord_result decoded;

    return coord_result_decode(input, &scratch, &decoded) == 0 &&
           (coord_result_encode(out, &decoded), true);
}

static bool event(struct bytes input, struct buffer *out)
{
    struct reader r = reader_of(input);
    struct coord_event decoded;

    coord_event_decode(&r, &decoded);
    return reader_finish(&r) == 0 && (coord_event_encode(out, &decoded, WIRE_VERSION), true);
}

static bool entry(struct bytes input, struct buffer *out)
{
    struct tree_entry decoded;

    return tree_entry_decode(input, &decoded) == 0 && (tree_entry_encode(out, &decoded), true);
}

static bool members(struct bytes input, struct buffer *out)
{
    static struct members decoded;

    return members_decode(input, &decoded) == 0 && (members_encode(out, &decoded), true);
}

static bool message(struct bytes input, struct buffer *out)
{
    struct message decoded;

    if (message_decode(input, &decoded) != 0)
        return false;
    message_encode(out, &decoded);
    buffer_consume(out, sizeof(uint32_t)); /* Its length. */
    return true;
}

static bool batch(struct bytes input, struct buffer *out)
{
    struct batch *decoded = batch_decode(input);

    if (!decoded)
        return false;
    struct batch *again = batch_new(&decoded->header, batch_body(decoded));
    buffer_put(out, again->encoded, again->len);
    batch_unref(again);
    batch_unref(decoded);
    return true;
}

static bool records(struct bytes input, struct buffer *out)
{
    struct tree *t = tree_new();
    bool sound = tree_load_run(t, input) == 0 && tree_load_finish(t) == 0;

    (void)out;
    tree_free(t);
    return sound;
}

static bool acl(struct bytes input, struct buffer *out)
{
    struct reader r = reader_of(input), entries = reader_of(fuzz_piece(&r));

    for (struct acl_entry one; acl_take(&entries, &one);)
        if (acl_entry_is_valid(one))
            acl_put(out, one);
    acl_allows(buffer_bytes(out), r.rest, ACL_ALL);
    return false;
}

static bool zk_reply(struct bytes input, struct buffer *out)
{
    struct reader r = reader_of(input);
    struct zk_connect connect;
    struct zk_stat stat;

    (void)out;
    for (uint32_t count = zk_take_count(&r); count > 0 && !r.failed; count--)
        zk_take_bytes(&r, NULL);
    zk_take_stat(&r, &stat);
    return zk_take_connect(input, &connect, false) == 0;
}

static bool name(struct bytes input, struct buffer *out)
{
    (void)out;
    return coord_name_check(input) == 0 && coord_name_check_zk(input) == 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static bool (*const codecs[])(struct bytes, struct buffer *) = {
        frame,   answer, txn,     result, event,    entry, members,
        message, batch,  records, acl,    zk_reply, name};
    struct reader r = reader_of(bytes_of(data, size));
    size_t which = reader_u8(&r) % COUNT(codecs);
    struct buffer once = {0}, twice = {0};

    if (codecs[which](r.rest, &once) && once.len > 0) {
        INVARIANT(codecs[which](buffer_bytes(&once), &twice));
        INVARIANT(bytes_equal(buffer_bytes(&once), buffer_bytes(&twice)));
    }
    buffer_free(&once);
    buffer_free(&twice);
    return 0;
}
