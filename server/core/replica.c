/* replica.c: the tree as zab's state machine, and the part of zab that the service may use. */
#include "server/core/replica_private.h"

#include "lib/base.h"
#include "server/tree/past/past.h"
#include "server/tree/tree.h"

#include <stdlib.h>

/* The tree's records, and then the history, which may be from a little later. */
struct snapshot {
    struct tree_cut *cut;
    struct past_copy *past; /* NULL if there is none to send. */
};

static void adopt(struct replica *r, struct tree *tree)
{
    r->tree = tree;
    if (r->past.has_driver)
        tree_stream_past(tree, &r->past.stream);
}

void replica_init(struct replica *r, struct zab *zab, bool keeps_past)
{
    *r = (struct replica){.zab = zab};
    past_lane_init(&r->past, keeps_past);
    adopt(r, tree_new());
}

static void apply(void *context, uint64_t zxid, int64_t wall_ns, struct bytes entry)
{
    struct replica *r = context;

    r->hooks.apply(r->hooks.context, zxid, wall_ns, entry);
}

static uint64_t digest(void *context)
{
    return tree_digest(replica_tree(context));
}

static uint32_t rules(void *context)
{
    return tree_rules(replica_tree(context));
}

static void *begin_cut(void *context, bool whole)
{
    struct tree *tree = replica_tree(context);

    return whole ? tree_cut_all(tree) : tree_cut_changes(tree);
}

static bool step_cut(void *cut, struct buffer *run, size_t bytes)
{
    return tree_cut_step(cut, run, bytes);
}

static void end_cut(void *cut, bool stored)
{
    tree_cut_end(cut, stored);
}

static void *begin_snapshot(void *context)
{
    struct replica *r = context;
    struct snapshot *s = allocated(calloc(1, sizeof *s));

    s->cut = tree_cut_all(r->tree);
    if (r->past.has_driver && tree_rules(r->tree) >= 2)
        s->past = past_copy_begin(&r->past, NULL, NULL, NULL);
    return s;
}

static int step_snapshot(void *snapshot, struct buffer *run, size_t bytes)
{
    struct snapshot *s = snapshot;

    if (!s->cut)
        return past_copy_take(s->past, run);
    if (!tree_cut_step(s->cut, run, bytes))
        return 0;
    tree_cut_end(s->cut, false);
    s->cut = NULL;
    return !s->past;
}

static void end_snapshot(void *snapshot)
{
    struct snapshot *s = snapshot;

    if (s->cut)
        tree_cut_end(s->cut, false);
    past_copy_end(s->past);
    free(s);
}

static void add_past_job(struct replica *r, uint8_t kind, uint64_t number, struct bytes input)
{
    struct past_job job = {.kind = kind, .number = number};

    if (!r->past.has_driver)
        return;
    buffer_put(&job.input, input.at, input.len);
    past_lane_add(&r->past, &job);
}

static size_t unloaded_bytes(void *context)
{
    return ((struct replica *)context)->past.received_bytes;
}

static int load(void *context, struct bytes run)
{
    struct replica *r = context;

    if (!r->incoming)
        r->incoming = tree_new();
    if (!past_copy_unwrap(&run))
        return tree_load_run(r->incoming, run);
    add_past_job(r, PAST_JOB_RECEIVE, 0, run);
    return r->past.receive_error == 0 ? 0 : -EBADMSG;
}

static int install(void *context)
{
    struct replica *r = context;
    struct tree *old = r->tree;
    int error = tree_load_finish(r->incoming);

    if (error != 0)
        return error;
    adopt(r, r->incoming);
    add_past_job(r, PAST_JOB_INSTALL, tree_zxid(r->tree), (struct bytes){0});
    r->incoming = NULL;
    r->hooks.installed(r->hooks.context);
    tree_free(old);
    return 0;
}

static void discard(void *context)
{
    struct replica *r = context;

    tree_free(r->incoming);
    r->incoming = NULL;
    add_past_job(r, PAST_JOB_DISCARD, 0, (struct bytes){0});
}

static void serving_changed(void *context)
{
    struct replica *r = context;

    r->hooks.serving_changed(r->hooks.context);
}

static void members_changed(void *context)
{
    struct replica *r = context;

    r->hooks.members_changed(r->hooks.context);
}

static void message_for_leader(void *context, uint32_t from, struct bytes message)
{
    struct replica *r = context;

    r->hooks.message_for_leader(r->hooks.context, from, message);
}

static void message_from_leader(void *context, struct bytes message)
{
    struct replica *r = context;

    r->hooks.message_from_leader(r->hooks.context, message);
}

static void round_confirmed(void *context, uint64_t round)
{
    struct replica *r = context;

    r->hooks.round_confirmed(r->hooks.context, round);
}

struct zab_machine replica_machine(struct replica *r)
{
    return (struct zab_machine){
        .context = r,
        .apply = apply,
        .digest = digest,
        .rules = rules,
        .begin_cut = begin_cut,
        .step_cut = step_cut,
        .end_cut = end_cut,
        .begin_snapshot = begin_snapshot,
        .step_snapshot = step_snapshot,
        .end_snapshot = end_snapshot,
        .load = load,
        .install = install,
        .discard = discard,
        .unloaded_bytes = unloaded_bytes,
        .serving_changed = serving_changed,
        .members_changed = members_changed,
        .message_for_leader = message_for_leader,
        .message_from_leader = message_from_leader,
        .round_confirmed = round_confirmed,
    };
}

void replica_set_hooks(struct replica *r, const struct replica_hooks *hooks)
{
    r->hooks = *hooks;
}

struct tree *replica_tree(const struct replica *r)
{
    return r->tree;
}

int64_t replica_now_ms(const struct replica *r)
{
    return zab_now_ms(r->zab);
}

int64_t replica_wall_ns(const struct replica *r)
{
    return zab_wall_ns(r->zab);
}

int64_t replica_awake_ms(const struct replica *r)
{
    return zab_awake_ms(r->zab);
}

uint64_t replica_applied_zxid(const struct replica *r)
{
    return zab_applied_zxid(r->zab);
}

bool replica_is_serving(const struct replica *r)
{
    return zab_is_serving(r->zab);
}

bool replica_is_leader(const struct replica *r)
{
    return zab_is_leader(r->zab);
}

bool replica_is_current(const struct replica *r)
{
    return zab_is_current(r->zab);
}

bool replica_is_congested(const struct replica *r)
{
    return zab_is_congested(r->zab);
}

void replica_submit(struct replica *r, struct bytes entry)
{
    INVARIANT(entry.len <= REPLICA_ENTRY_BYTES_MAX);
    zab_submit(r->zab, entry);
}

void replica_tell_leader(struct replica *r, struct bytes message)
{
    INVARIANT(message.len <= REPLICA_MESSAGE_BYTES_MAX);
    zab_tell_leader(r->zab, message);
}

void replica_tell_server(struct replica *r, uint32_t id, struct bytes message)
{
    INVARIANT(message.len <= REPLICA_MESSAGE_BYTES_MAX);
    zab_tell_server(r->zab, id, message);
}

uint64_t replica_begin_round(struct replica *r)
{
    return zab_begin_round(r->zab);
}

uint64_t replica_barrier_zxid(const struct replica *r)
{
    return zab_barrier_zxid(r->zab);
}

uint32_t replica_rules_spoken_by_all(const struct replica *r)
{
    return zab_rules_spoken_by_all(r->zab, tree_zxid(r->tree) == 0);
}
