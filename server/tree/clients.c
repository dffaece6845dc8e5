/* clients.c: makes a transaction apply at most once, by keeping each client's last number and the
 * results that it has not acknowledged. A client is one run of a mount or a tool, and outlives its
 * sessions. Its record changes with every transaction, failed or not, so the record is edited
 * directly, outside the journal and the tree's digest, and has a digest of its own. */
#include <coord/wire.h>

#include "lib/codec/varint.h"
#include "server/tree/rows/state.h"

#include <stdlib.h>

enum {
    NS_PER_S = 1000000000,
    CLIENT_BYTES = 256,
    RESTORABLE_BYTES = 8 + 5, /* An id and a time in seconds, as varints. */
    OP_RESULT_BYTES_MAX = COORD_NAME_BYTES_MAX + 190,
    ONE_RESULT_BYTES_MAX = COORD_TXN_OPS_MAX * OP_RESULT_BYTES_MAX,
    /* What a client keeps while live clients alone are over the budget. */
    CROWDED_RESULT_BYTES_MAX = 64 << 10,
    IDLE_CAPACITY_MAX = 256 << 10,
    ID_BLOCKS_BYTES_MAX = 16 * sizeof(uint64_t),
};

_Static_assert(TREE_RESULT_BYTES_MAX >= WIRE_WINDOW_OPS * OP_RESULT_BYTES_MAX,
               "whatever a client may resend is remembered");
_Static_assert(CLIENT_BYTES + TREE_RESULT_BYTES_MAX + ONE_RESULT_BYTES_MAX +
                       TREE_RESTORABLE_MAX * RESTORABLE_BYTES <=
                   RECORD_BYTES_MAX,
               "a client fits one record");
_Static_assert(RECORD_BYTES_MAX + (512 << 10) <= WIRE_FRAME_BYTES_MAX,
               "a record fits a frame, at the end of a step of a cut");

struct client {
    struct client_record numbers; /* Only its numbers are used: the byte fields are below. */
    struct buffer results;        /* (number, counted result), oldest first, from `dropped` on. */
    size_t dropped;               /* Bytes at the start of `results` that are no longer wanted. */
    struct pairs registrations;   /* (node, the second at which to forget it) */
    size_t registration_count;
    uint64_t charged; /* Its part of the tree's client_bytes. */
    struct buffer encoded_registrations;
    struct buffer id_blocks; /* The first id of each block that it took, oldest first. */
};

struct client *client_by_id(const struct tree *t, uint64_t id)
{
    return map_get(&t->rows[RECORD_CLIENT], id);
}

uint64_t client_session(const struct client *c)
{
    return c ? c->numbers.session : 0;
}

static void update_client_bytes(struct tree *t, struct client *c)
{
    uint64_t bytes =
        CLIENT_BYTES + c->results.len - c->dropped + c->registration_count * RESTORABLE_BYTES;

    t->client_bytes += bytes - c->charged;
    c->charged = bytes;
}

/* Lets open cuts, which are snapshots taken in steps, save the record before it changes. Returns
 * NULL for an unknown client. */
static struct client *client_for_writing(struct tree *t, uint64_t id)
{
    struct client *c = client_by_id(t, id);

    if (c)
        cuts_note_change(t, RECORD_CLIENT, id, c);
    return c;
}

static struct client *client_new(struct tree *t, const struct client_record *numbers)
{
    struct client *c = allocated(calloc(1, sizeof *c));

    c->numbers = *numbers;
    map_put(&t->rows[RECORD_CLIENT], numbers->id, c);
    t->row_count[RECORD_CLIENT]++;
    update_client_bytes(t, c);
    return c;
}

void client_free(void *client)
{
    struct client *c = client;

    buffer_free(&c->results);
    buffer_free(&c->encoded_registrations);
    buffer_free(&c->id_blocks);
    pairs_free(&c->registrations);
    free(c);
}

void client_forget(struct tree *t, uint64_t id)
{
    struct client *c = client_for_writing(t, id);

    pairs_remove(&t->due_clients, (uint64_t)c->numbers.forget_ns, id);
    t->client_bytes -= c->charged;
    client_free(map_put(&t->rows[RECORD_CLIENT], id, NULL));
    t->counters.clients = --t->row_count[RECORD_CLIENT];
}

void clients_keep_budget(struct tree *t)
{
    for (uint64_t due = 0;
         t->client_bytes > TREE_CLIENT_BYTES_MAX && pairs_seek(&t->due_clients, &due);) {
        client_forget(t, pairs_next(&t->due_clients, due, 0));
        journal_commit(t); /* So that a later undo cannot bring the old count of clients back. */
    }
}

void client_begin_session(struct tree *t, uint64_t id, uint64_t session)
{
    struct client *c = client_for_writing(t, id);

    if (!c) {
        cuts_note_change(t, RECORD_CLIENT, id, NULL);
        c = client_new(t, &(struct client_record){.id = id, .first_session = session});
        t->counters.clients++;
    }
    pairs_remove(&t->due_clients, (uint64_t)c->numbers.forget_ns, id);
    c->numbers.session = session;
    c->numbers.forget_ns = 0;
}

static void drop_registration(struct client *c, uint64_t node)
{
    c->registration_count -=
        pairs_remove(&c->registrations, node, pairs_next(&c->registrations, node, 0));
}

/* Notes the registrations among the first ephemerals of an expiring session, for COORD_RESTORE. */
static void remember_registrations(struct tree *t, struct client *c, uint64_t count)
{
    uint64_t until_s = due_key(t->now_ns, TREE_CLIENT_MEMORY_MS) / NS_PER_S;
    struct node_record n = {0};

    for (; count > 0 && tree_next_ephemeral(t, c->numbers.session, n.id, &n); count--) {
        if (n.life == COORD_REGISTRATION) {
            drop_registration(c, n.id);
            c->registration_count += pairs_add(&c->registrations, n.id, until_s);
        }
    }
    for (uint64_t id = 0;
         c->registration_count > TREE_RESTORABLE_MAX && pairs_seek(&c->registrations, &id); id++)
        drop_registration(c, id);
    update_client_bytes(t, c);
}

void client_remember_registrations(struct tree *t, uint64_t id, uint64_t count)
{
    struct client *c = client_for_writing(t, id);

    if (client_session(c) != 0)
        remember_registrations(t, c, count);
}

/* Those of earlier sessions stay until their own time is up, since a session may expire before it
 * has restored them. */
static void forget_old_registrations(struct tree *t, struct client *c)
{
    for (uint64_t id = 0; pairs_seek(&c->registrations, &id); id++)
        if (pairs_next(&c->registrations, id, 0) <= due_key(t->now_ns, 0) / NS_PER_S)
            drop_registration(c, id);
}

void client_end_session(struct tree *t, uint64_t id, bool expired)
{
    struct client *c = client_for_writing(t, id);
    uint64_t due = due_key(t->now_ns, expired ? TREE_CLIENT_MEMORY_MS : TREE_CLOSED_MEMORY_MS);

    if (client_session(c) == 0)
        return;
    c->numbers.forget_ns = (int64_t)due;
    pairs_add(&t->due_clients, due, id);
    if (expired) {
        forget_old_registrations(t, c);
        remember_registrations(t, c, UINT64_MAX);
    }
    c->numbers.session = 0;
}

bool client_may_restore(const struct tree *t, uint64_t id, uint64_t node)
{
    const struct client *c = client_by_id(t, id);
    return c && pairs_next(&c->registrations, node, 0) != 0;
}

void client_note_restored(struct tree *t, uint64_t id, uint64_t node)
{
    drop_registration(client_by_id(t, id), node);
}

void client_note_ids(struct tree *t, uint64_t id, uint64_t first_node)
{
    struct buffer *blocks = &client_by_id(t, id)->id_blocks;

    if (blocks->len >= ID_BLOCKS_BYTES_MAX)
        buffer_consume(blocks, sizeof first_node);
    buffer_u64(blocks, first_node);
}

bool client_has_taken_id(const struct tree *t, uint64_t id, uint64_t node)
{
    const struct client *c = client_by_id(t, id);
    struct reader blocks = reader_of(c ? buffer_bytes(&c->id_blocks) : (struct bytes){0});

    while (reader_has_more(&blocks))
        if (node - reader_u64(&blocks) < COORD_ID_BLOCK)
            return true;
    return false;
}

static struct bytes results_of(const struct client *c)
{
    return c->results.len > 0 ? bytes_of(c->results.at + c->dropped, c->results.len - c->dropped)
                              : (struct bytes){0};
}

static void drop_results(struct tree *t, struct client *c, uint64_t acked)
{
    size_t most =
        t->client_bytes > TREE_CLIENT_BYTES_MAX ? CROWDED_RESULT_BYTES_MAX : TREE_RESULT_BYTES_MAX;

    for (struct reader r = reader_of(results_of(c)); reader_has_more(&r);) {
        bool too_many = r.rest.len > most;
        uint64_t number = reader_varint(&r);
        if (number > acked && !too_many)
            break;
        reader_counted(&r);
        acked = MAX(acked, number);
        c->dropped = c->results.len - r.rest.len;
    }
    c->numbers.forgotten_number = MAX(c->numbers.forgotten_number, acked);
    if (c->dropped > c->results.len / 2) {
        buffer_consume(&c->results, c->dropped);
        c->dropped = 0;
    }
    if (c->results.len == 0 && c->results.capacity > IDLE_CAPACITY_MAX)
        buffer_free(&c->results);
    update_client_bytes(t, c);
}

static bool find_result(const struct client *c, uint64_t number, struct bytes *result)
{
    for (struct reader r = reader_of(results_of(c)); reader_has_more(&r);) {
        bool found = reader_varint(&r) == number;
        *result = reader_counted(&r);
        if (found)
            return true;
    }
    return false;
}

static int admit_zk(const struct tree *t, const struct tree_entry *entry)
{
    const struct session_record *session = tree_session(t, entry->session);

    if (!session || session->ending)
        return -COORD_EEXPIRED;
    return session->client == 0 && session->moved_zxid == entry->moved_zxid ? 0 : -TREE_EMOVED;
}

int client_admit(struct tree *t, const struct tree_entry *entry, struct bytes *earlier)
{
    if (entry->client == 0)
        return admit_zk(t, entry);
    struct client *c = client_for_writing(t, entry->client);

    /* If the session is older than the record, an earlier record of this client was forgotten. */
    if (!c || entry->session < c->numbers.first_session)
        return -COORD_EUNKNOWN;
    drop_results(t, c, entry->acked);
    if (entry->number <= c->numbers.forgotten_number)
        return -COORD_EUNKNOWN;

    bool passed = entry->number <= c->numbers.last_number;
    if (passed && find_result(c, entry->number, earlier))
        return 1;
    if (c->numbers.session == 0 || entry->session != c->numbers.session ||
        set_has(&t->ending_sessions, entry->session))
        return -COORD_EEXPIRED;
    return passed ? -ECANCELED : 0;
}

void client_remember(struct tree *t, const struct tree_entry *entry, struct bytes result)
{
    struct client *c = client_by_id(t, entry->client);

    if (!c)
        return;
    c->numbers.last_number = entry->number;
    buffer_varint(&c->results, entry->number);
    buffer_counted(&c->results, result);
    update_client_bytes(t, c);
}

void client_read(const struct client *client, struct record *r)
{
    struct buffer *encoded = (struct buffer *)&client->encoded_registrations; /* Only a scratch. */

    encoded->len = 0;
    for (uint64_t id = 0; pairs_seek(&client->registrations, &id); id++) {
        buffer_varint(encoded, id);
        buffer_varint(encoded, pairs_next(&client->registrations, id, 0));
    }
    *r = (struct record){.table = RECORD_CLIENT, .client = client->numbers};
    r->client.results = results_of(client);
    r->client.registrations = buffer_bytes(encoded);
    r->client.id_blocks = buffer_bytes(&client->id_blocks);
    r->client.digest = 0;
    r->client.digest = record_hash(r);
}

int client_load(struct tree *t, const struct record *r)
{
    struct record bare = *r;
    struct client *c = client_new(t, &r->client);
    struct reader registrations = reader_of(r->client.registrations);
    struct reader results = reader_of(r->client.results);

    buffer_put(&c->results, results.rest.at, results.rest.len);
    buffer_put(&c->id_blocks, r->client.id_blocks.at, r->client.id_blocks.len);
    while (reader_has_more(&results)) {
        reader_varint(&results);
        reader_counted(&results);
    }
    while (reader_has_more(&registrations)) {
        uint64_t node = reader_varint_up_to(&registrations, INT64_MAX);
        c->registration_count += pairs_add(&c->registrations, node, reader_varint(&registrations));
    }
    update_client_bytes(t, c);
    if (r->client.session == 0)
        pairs_add(&t->due_clients, (uint64_t)r->client.forget_ns, r->key);
    bare.client.digest = 0;
    bool sound = !results.failed && !registrations.failed && record_hash(&bare) == r->client.digest;
    return sound ? 0 : -EBADMSG;
}
