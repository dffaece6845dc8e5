/* replica.c: the tree and its history as zab's state machine: cuts for checkpoints, and snapshots
 * in both directions. */
#include "server/replica/replica.h"

#include "lib/base.h"
#include "server/tree/past/past.h"
#include "server/tree/tree.h"

#include <stdlib.h>

/* A snapshot that is being sent: first the tree's records, and then the history, which may be from
 * a little later. */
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

void replica_init(struct replica *r, bool keeps_past)
{
    *r = (struct replica){0};
    past_lane_init(&r->past, keeps_past);
    adopt(r, tree_new());
}

void replica_free(struct replica *r)
{
    tree_free(r->tree);
    past_lane_free(&r->past);
}

static struct tree *tree_of(void *replica)
{
    return ((struct replica *)replica)->tree;
}

static uint64_t digest(void *context)
{
    return tree_digest(tree_of(context));
}

static uint32_t rules(void *context)
{
    return tree_rules(tree_of(context));
}

static void *begin_cut(void *context, bool whole)
{
    struct tree *tree = tree_of(context);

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
    if (r->on_installed)
        r->on_installed(r->installed_context);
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

struct zab_machine replica_machine(struct replica *r)
{
    return (struct zab_machine){
        .context = r,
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
    };
}
