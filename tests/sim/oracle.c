#include "tests/sim/oracle.h"

#include "server/service/service.h"
#include "server/tree/maps.h"
#include "server/zab/batch.h"

#include <xxhash.h>

struct step {
    uint64_t zxid, entry_hash, digest;
};

struct write {
    unsigned writer;
    uint64_t zxid; /* Once it has applied. */
    bool refused;
};

struct lease {
    uint64_t session;
    int64_t until_ms;
};

struct ending {
    uint64_t session;
    int64_t client_ms[CLIENTS_MAX]; /* What each client's clock showed. */
};

struct oracle {
    struct sim *sim;
    struct tree *tree;
    struct timeline *timeline;
    GArray *history, *writes, *endings;
    GHashTable *leaders;   /* By epoch. */
    GHashTable *last_tags; /* By writer. */
    struct set fences;
    uint64_t raised_zxid; /* Of the entry that put the newest rules in force, or 0. */
    struct buffer scratch;
    uint32_t committing_epoch; /* Of the leader under which the last entry committed. */
    struct lease leases[CLIENTS_MAX];
    const struct machine *to_corrupt;
    void (*judge)(const struct tree_change *change);
};

/* The linker sends the service's calls of tree_apply() to the wrapper, which has no context. */
static struct oracle *the_oracle;

typeof(tree_apply) __real_tree_apply, __wrap_tree_apply;

static void note_write(struct oracle *o, uint32_t tag, uint64_t zxid)
{
    struct write *write = &g_array_index(o->writes, struct write, tag);
    void *writer = GUINT_TO_POINTER(write->writer);

    CHECK(o->sim, write->zxid == 0, "write %u was applied twice", tag);
    CHECK(o->sim, !write->refused, "write %u was applied after its refusal", tag);
    CHECK(o->sim, tag >= GPOINTER_TO_UINT(g_hash_table_lookup(o->last_tags, writer)),
          "write %u was applied after a later one of its client", tag);
    write->zxid = zxid;
    g_hash_table_insert(o->last_tags, writer, GUINT_TO_POINTER(tag));
}

static void on_change(void *context, const struct tree_change *change)
{
    struct oracle *o = context;
    uint8_t kind = change->event.kind;

    if (!change->node || kind == COORD_TOUCHED)
        return;
    const struct version *node = timeline_add(o->timeline, o->tree, change);
    if (o->judge)
        o->judge(change);
    else if (node->size > 0 &&
             (kind == COORD_CREATED || kind == COORD_WRITTEN || kind == COORD_APPENDED))
        note_write(o, node->tail, node->zxid);
}

static void check_lease(struct oracle *o, unsigned client, const struct ending *ending)
{
    const struct lease *lease = &o->leases[client];

    CHECK(o->sim, lease->session != ending->session || lease->until_ms <= ending->client_ms[client],
          "session %" PRIu64 " expired %" PRId64 " ms before its lease ran out", lease->session,
          lease->until_ms - ending->client_ms[client]);
}

static void on_session_ended(void *context, const struct session_record *session, bool is_last_step)
{
    struct oracle *o = context;
    struct ending ending = {.session = session->id};

    if (is_last_step && session->ending)
        return;
    o->sim->tallies[TALLY_ENDS_IN_STEPS] += !is_last_step;
    sim_trace(o->sim, "session %" PRIu64 " ends", session->id);
    o->sim->tallies[TALLY_EXPIRIES]++;
    for (unsigned i = 0; i < o->sim->options.clients; i++) {
        ending.client_ms[i] = host_now_ms(client_host(o->sim->clients[i]));
        check_lease(o, i, &ending);
    }
    g_array_append_val(o->endings, ending);
}

void oracle_on_lease(struct oracle *o, const struct machine *client, uint64_t session,
                     int64_t until_ms)
{
    unsigned index = client->index - SERVERS_MAX;

    if (o->leases[index].session == session && o->leases[index].until_ms == until_ms)
        return;
    o->leases[index] = (struct lease){session, until_ms};
    for (unsigned i = 0; i < o->endings->len; i++)
        check_lease(o, index, &g_array_index(o->endings, struct ending, i));
}

static void check_ephemerals(struct oracle *o)
{
    const GPtrArray *nodes = timeline_now(o->timeline)->nodes;

    for (unsigned i = 0; i < nodes->len; i++) {
        uint64_t owner = ((const struct version *)nodes->pdata[i])->owner;

        CHECK(o->sim, owner == 0 || tree_session(o->tree, owner),
              "an ephemeral file outlives session %" PRIu64, owner);
    }
}

/* What makes an entry committed: if all servers restarted now, none without it could be elected. */
static void check_committed(struct sim *sim, uint64_t zxid)
{
    for (struct server *s = sim->servers; s < sim->servers + sim->server_count; s++) {
        if (!s->disk.promise.has_vote || disk_holds(&s->disk, zxid))
            continue;
        const struct members *members = s->disk.members.count ? &s->disk.members : &s->flags;
        uint32_t votes = 0;

        for (uint32_t i = 0; i < members->count; i++) {
            const struct disk *voter = &sim->servers[members->at[i].id - 1].disk;

            votes += members->at[i].kind == MEMBER_VOTER && voter->promise.has_vote &&
                     voter->last_zxid <= s->disk.last_zxid;
        }
        CHECK(sim, votes < members_quorum(members),
              "entry %" PRIu64 " was applied, yet %s could be elected without it", zxid,
              s->host.name);
    }
}

static void check_rules(struct oracle *o, struct bytes encoded)
{
    struct tree_entry entry;
    uint32_t rules = oracle_rules(o);

    CHECK(o->sim,
          tree_entry_decode(encoded, &entry) == 0 && tree_entry_rules(&entry) <= rules &&
              !coord_txn_needs_newer_rules(rules, entry.txn, &o->scratch),
          "the log has an entry that rules %u do not know", rules);
}

/* Others may have taken over from a session as soon as its first ephemeral was gone. */
static void check_session_was_live(struct oracle *o, struct bytes encoded,
                                   const struct tree_outcome *outcome)
{
    const struct session_record *session = tree_session(o->tree, outcome->session);
    bool has_applied = encoded.len > 0 && encoded.at[0] == TREE_TXN && outcome->result.error == 0 &&
                       outcome->result.zxid == oracle_zxid(o);

    CHECK(o->sim, !has_applied || (session && !session->ending),
          "session %" PRIu64 " wrote after its end began", outcome->session);
}

static void extend_history(struct oracle *o, struct step step, int64_t wall_ns, struct bytes entry)
{
    struct tree_outcome outcome;
    uint64_t sessions = oracle_session_count(o);

    check_committed(o->sim, step.zxid);
    check_rules(o, entry);
    __real_tree_apply(o->tree, step.zxid, wall_ns, entry, &outcome);
    check_session_was_live(o, entry, &outcome);
    if (o->raised_zxid == 0 && oracle_rules(o) == COORD_RULES_NEWEST)
        o->raised_zxid = step.zxid;
    step.digest = tree_digest(o->tree);
    g_array_append_val(o->history, step);
    if (oracle_session_count(o) < sessions)
        check_ephemerals(o);
}

static const struct step *first_step_after(const struct oracle *o, uint64_t zxid)
{
    const struct step *steps = (void *)o->history->data;
    unsigned low = 0, high = o->history->len;

    while (low < high) {
        unsigned middle = (low + high) / 2;

        if (steps[middle].zxid <= zxid)
            low = middle + 1;
        else
            high = middle;
    }
    return low < o->history->len ? &steps[low] : NULL;
}

/* An old server that has been removed may still be sent the entries that follow its removal. */
static bool is_old_member(const struct server *s)
{
    return s->is_old && (!s->core || members_find(zab_members(s->core->zab), s->host.index + 1));
}

int __wrap_tree_apply(struct tree *t, uint64_t zxid, int64_t wall_ns, struct bytes entry,
                      struct tree_outcome *outcome)
{
    struct oracle *o = the_oracle;
    const struct machine *host = o ? o->sim->running : NULL;
    struct step step = {zxid, XXH3_64bits_withSeed(entry.at, entry.len, (uint64_t)wall_ns), 0};

    if (!host)
        return __real_tree_apply(t, zxid, wall_ns, entry, outcome);
    if (tree_zxid(t) == oracle_zxid(o) && zxid > tree_zxid(t)) {
        extend_history(o, step, wall_ns, entry);
        o->committing_epoch = zab_status(o->sim->servers[host->index].core->zab).epoch;
    }
    if (host == o->to_corrupt)
        return __real_tree_apply(t, zxid, wall_ns + 1, entry, outcome);

    const struct step *expected = first_step_after(o, tree_zxid(t));
    CHECK(o->sim, expected && expected->zxid == zxid && expected->entry_hash == step.entry_hash,
          "two histories: after %" PRIu64 ", %s applied %" PRIu64 " and another server %" PRIu64,
          tree_zxid(t), host->name, zxid, expected ? expected->zxid : 0);
    int error = __real_tree_apply(t, zxid, wall_ns, entry, outcome);
    CHECK(o->sim, tree_digest(t) == expected->digest, "the tree of %s differs at %" PRIu64,
          host->name, zxid);
    CHECK(o->sim,
          tree_rules(t) == COORD_RULES_FIRST || !is_old_member(&o->sim->servers[host->index]),
          "%s was given rules that it does not speak", host->name);
    return error;
}

struct oracle *oracle_new(struct sim *sim)
{
    static const struct tree_observer observer = {.changed = on_change,
                                                  .session_ended = on_session_ended};
    struct oracle *o = the_oracle = g_new(struct oracle, 1);

    *o = (struct oracle){
        .sim = sim,
        .tree = tree_new(),
        .timeline = timeline_new(sim),
        .history = g_array_new(false, false, sizeof(struct step)),
        .writes = g_array_new(false, false, sizeof(struct write)),
        .endings = g_array_new(false, false, sizeof(struct ending)),
        .leaders = g_hash_table_new(NULL, NULL),
        .last_tags = g_hash_table_new(NULL, NULL),
    };
    tree_observe(o->tree, &observer, o);
    return o;
}

void oracle_free(struct oracle *o)
{
    tree_free(o->tree);
    timeline_free(o->timeline);
    g_array_unref(o->history);
    g_array_unref(o->writes);
    g_array_unref(o->endings);
    g_hash_table_unref(o->leaders);
    g_hash_table_unref(o->last_tags);
    set_free(&o->fences);
    buffer_free(&o->scratch);
    g_free(o);
    the_oracle = NULL;
}

uint64_t oracle_zxid(const struct oracle *o)
{
    return tree_zxid(o->tree);
}

uint32_t oracle_rules(const struct oracle *o)
{
    return tree_rules(o->tree);
}

uint64_t oracle_session_count(const struct oracle *o)
{
    return tree_usage(o->tree).sessions;
}

uint64_t oracle_directory_count(const struct oracle *o)
{
    const GPtrArray *nodes = timeline_now(o->timeline)->nodes;
    uint64_t count = 0;

    for (unsigned i = 0; i < nodes->len; i++)
        count += ((const struct version *)nodes->pdata[i])->kind == COORD_DIRECTORY;
    return count;
}

const struct timeline *oracle_timeline(const struct oracle *o)
{
    return o->timeline;
}

const struct tree *oracle_tree(const struct oracle *o)
{
    return o->tree;
}

void oracle_delegate(struct oracle *o, void (*judge)(const struct tree_change *change))
{
    o->judge = judge;
}

uint32_t oracle_new_tag(struct oracle *o, unsigned writer)
{
    struct write write = {.writer = writer};

    return g_array_append_val(o->writes, write)->len - 1;
}

void oracle_on_result(struct oracle *o, uint32_t tag, const struct coord_result *result)
{
    struct write *write = &g_array_index(o->writes, struct write, tag);

    CHECK(o->sim, result->error != -COORD_EUNKNOWN, "the outcome of write %u was forgotten", tag);
    write->refused = result->error != 0;
    CHECK(o->sim, write->zxid == (write->refused ? 0 : result->zxid),
          "write %u was answered %d at %" PRIu64 ", but applied at %" PRIu64, tag, result->error,
          result->zxid, write->zxid);
    o->sim->tallies[TALLY_WRITES] += !write->refused;
}

/* Under the first rules, the grants of one entry share its zxid. */
void oracle_on_fence(struct oracle *o, uint64_t fence)
{
    CHECK(o->sim, set_add(&o->fences, fence) || o->raised_zxid == 0 || fence < o->raised_zxid,
          "two grants have the fence %" PRIu64, fence);
}

void oracle_on_leader(struct oracle *o, const struct server *server)
{
    uint32_t epoch = server->status.epoch;

    o->sim->tallies[TALLY_LEADERS]++;
    CHECK(o->sim, g_hash_table_add(o->leaders, GUINT_TO_POINTER(epoch)),
          "epoch %u has a second leader", epoch);
    /* One that counted its votes late may already have a successor. */
    CHECK(o->sim,
          epoch < o->committing_epoch || disk_holds(&server->disk, MAX(oracle_zxid(o), 1)) ||
              oracle_zxid(o) == 0,
          "%s was elected without the committed entry %" PRIu64, server->host.name, oracle_zxid(o));
}

void oracle_back_up(struct oracle *o, struct buffer *records)
{
    struct tree_entry entry = {
        .kind = TREE_SET, .setting = TREE_QUOTA, .value = bytes_of_text("1000000")};
    struct buffer encoded = {0};

    if (oracle_zxid(o) == 0) {
        tree_entry_encode(&encoded, &entry);
        extend_history(o, (struct step){.zxid = zxid_of(7, 1)}, 0, buffer_bytes(&encoded));
        buffer_free(&encoded);
    }
    struct tree_cut *cut = tree_cut_all(o->tree);
    while (!tree_cut_step(cut, records, UINT16_MAX))
        continue;
    tree_cut_end(cut, false);
}

void oracle_corrupt(struct oracle *o, const struct server *server)
{
    o->to_corrupt = &server->host;
}

void oracle_check_end(struct oracle *o)
{
    const struct members *members = zab_members(sim_leader(o->sim)->core->zab);

    for (uint32_t i = 0; i < members->count; i++) {
        const struct server *server = &o->sim->servers[members->at[i].id - 1];
        const struct tree *tree = service_tree(server->core->service);

        CHECK(o->sim,
              tree_zxid(tree) == oracle_zxid(o) && tree_digest(tree) == tree_digest(o->tree),
              "%s ends without all that was committed", server->host.name);
    }
    check_ephemerals(o);
}
