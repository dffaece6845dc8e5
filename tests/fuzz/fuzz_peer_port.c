/* Replication, with two peers that say anything at all. It may refuse them, but never aborts. */
#include "server/replica/replica.h"
#include "server/tree/tree.h"
#include "server/zab/batch.h"
#include "server/zab/message.h"
#include "tests/fuzz/fuzz.h"

enum { PEERS = 2, NIBBLE_BITS = 4, NIBBLE = 15, MS_PER_UNIT = 4 };

enum step {
    SEND_BYTES,
    SEND_MESSAGE,
    SEND_BATCH,
    PASS_TIME,
    END_LOG,
    END_TREE,
    ASK,
    HANG_UP,
    STEPS
};

struct world {
    struct zab *zab;
    struct zab_link *links[PEERS], *dialled;
    bool log_is_busy, tree_is_busy;
    int64_t now_ms;
};

static void *dial(void *context, struct zab_link *link, uint32_t id, const char *address)
{
    struct world *w = context;

    (void)link, (void)id, (void)address;
    return &w->dialled; /* Nobody answers. */
}

static void send_nowhere(void *context, void *handle, struct buffer *out)
{
    (void)context, (void)handle, (void)out;
}

static void forget_link(void *context, void *handle)
{
    (void)context;
    *(struct zab_link **)handle = NULL;
}

static void write_log(void *context, const struct disk_log_write *write)
{
    (void)write;
    ((struct world *)context)->log_is_busy = true;
}

static void run_tree_job(void *context, const struct disk_tree_job *job)
{
    (void)job;
    ((struct world *)context)->tree_is_busy = true;
}

/* A byte stands for a small number, or for a zxid with a small epoch and counter. */
static uint64_t take_number(struct reader *r)
{
    uint8_t byte = reader_u8(r);

    return zxid_of(byte >> NIBBLE_BITS, byte & NIBBLE);
}

static struct members take_members(struct reader *r)
{
    struct members members = {.cluster = 1};
    uint8_t kinds = reader_u8(r);

    for (uint32_t id = 1; id <= 4; id++, kinds >>= 2)
        if ((kinds & 3) <= MEMBER_LEARNER)
            members_put(&members, &(struct member){id, kinds & 3, {(char)('0' + id)}});
    return members;
}

static void put_message(struct reader *r, bool proposes, struct buffer *out)
{
    struct message m = {.kind = proposes ? MESSAGE_PROPOSE : reader_u8(r) % MESSAGE_KINDS};
    struct members members = take_members(r);
    struct buffer body = {0};
    struct batch_header header = {.kind = reader_u8(r) & 1};

    m.epoch = reader_u8(r);
    for (size_t i = 0; !proposes && i < MESSAGE_NUMBERS_MAX; i++)
        m.numbers[i] = take_number(r);
    if (header.kind == BATCH_MEMBERS)
        members_encode(&body, &members);
    else
        buffer_sized(&body, fuzz_piece(r));
    header.previous = take_number(r);
    header.first = header.last = take_number(r);

    struct batch *batch = batch_new(&header, buffer_bytes(&body));
    m.payload = proposes ? batch_bytes(batch) : buffer_bytes(&body);
    message_encode(out, &m);
    batch_unref(batch);
    buffer_free(&body);
}

static void receive(struct world *w, uint32_t peer, enum step step, struct reader *r)
{
    struct hello hello = {MESSAGE_MAGIC, MESSAGE_VERSION, peer + 2, 1};
    struct buffer bytes = {0};

    if (!w->links[peer]) {
        w->links[peer] = zab_link_accepted(w->zab, &w->links[peer]);
        message_encode(&bytes, &(struct message){MESSAGE_HELLO, .hello = hello});
    }
    if (step == SEND_BYTES) {
        struct bytes piece = fuzz_piece(r);

        buffer_put(&bytes, piece.at, piece.len);
    } else {
        put_message(r, step == SEND_BATCH, &bytes);
    }
    zab_link_received(w->zab, w->links[peer], buffer_bytes(&bytes));
    buffer_free(&bytes);
}

static void ask(struct world *w, struct reader *r)
{
    uint8_t choice = reader_u8(r);
    const char *why;

    zab_submit(w->zab, bytes_of_text("entry"));
    if (choice & 1)
        zab_begin_round(w->zab);
    if (choice & 2)
        zab_remove_member(w->zab, choice >> NIBBLE_BITS, &why);
    if (choice & 4)
        zab_add_member(w->zab, &(struct member){choice >> NIBBLE_BITS, MEMBER_VOTER, "x"}, &why);
}

static void take_step(struct world *w, struct reader *r)
{
    uint8_t choice = reader_u8(r);
    enum step step = (choice & NIBBLE) % STEPS;
    uint32_t peer = (choice >> NIBBLE_BITS) % PEERS;
    int error = peer ? -EIO : 0;

    if (step <= SEND_BATCH) {
        receive(w, peer, step, r);
    } else if (step == PASS_TIME) {
        zab_set_time(w->zab, w->now_ms += reader_u8(r) * MS_PER_UNIT, 0);
    } else if (step == END_LOG && w->log_is_busy) {
        w->log_is_busy = false;
        zab_log_done(w->zab, error);
    } else if (step == END_TREE && w->tree_is_busy) {
        w->tree_is_busy = false;
        zab_tree_done(w->zab, error);
    } else if (step == ASK) {
        ask(w, r);
    } else if (step == HANG_UP && w->links[peer]) {
        zab_link_closed(w->zab, w->links[peer]);
        w->links[peer] = NULL;
    }
    zab_advance(w->zab);
    zab_flush(w->zab);
}

static void ignore(void *context)
{
    (void)context;
}

static void ignore_message(void *context, struct bytes message)
{
    (void)context, (void)message;
}

static void ignore_question(void *context, uint32_t from, struct bytes message)
{
    (void)context, (void)from, (void)message;
}

static void ignore_round(void *context, uint64_t round)
{
    (void)context, (void)round;
}

static void apply(void *context, uint64_t zxid, int64_t wall_ns, struct bytes entry)
{
    struct tree_outcome outcome;

    (void)entry;
    tree_apply(((struct replica *)context)->tree, zxid, wall_ns, (struct bytes){0}, &outcome);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct reader r = reader_of(bytes_of(data, size));
    struct world w = {0};
    struct replica replica = {.tree = tree_new()};
    struct members seeds = {.count = 3, .at = {{.id = 1}, {.id = 2}, {.id = 3}}};
    struct zab_options options = {
        .id = 1,
        .members = &seeds,
        .driver = {&w, dial, send_nowhere, forget_link, write_log, run_tree_job},
        .tuning = zab_default_tuning,
        .machine = replica_machine(&replica),
    };

    options.tuning.checkpoint_bytes = options.tuning.window_bytes = 300;
    options.tuning.retain_bytes = 0;
    w.zab = zab_new(&options);
    zab_set_handlers(w.zab, &(struct zab_handlers){&replica, apply, ignore, ignore, ignore_question,
                                                   ignore_message, ignore_round});
    INVARIANT(zab_start(w.zab, (struct disk_promise){.has_vote = reader_u8(&r) & 1}) == 0);
    while (reader_has_more(&r))
        take_step(&w, &r);
    zab_free(w.zab);
    tree_free(replica.tree);
    return 0;
}
