/* journal.c: the changes that an entry has made and not yet committed. Each is a swap of one row
 * for another, made at once. An undo swaps them back; a commit tells the observer, the history and
 * the cuts, and frees the old rows. */
#include "server/tree/rows/state.h"

struct swap {
    void *before, *after; /* The rows. NULL stands for none. */
    uint64_t key;
    uint32_t op; /* The operation of the transaction that made it. */
    int table, tell;
};

static struct swap *swaps_of(const struct tree *t, size_t *count)
{
    *count = t->journal.len / sizeof(struct swap);
    return (struct swap *)(void *)t->journal.at;
}

static void swap_in(struct tree *t, int table, uint64_t key, void *row, int tell)
{
    struct swap s = {row_swap(t, table, key, row), row, key, t->journal_op, table, tell};
    buffer_put(&t->journal, &s, sizeof s);
}

void journal_put_node(struct tree *t, const struct node_record *node, struct bytes tail, int tell)
{
    struct znode *z = znode_pack(&t->attributes, node, tail, node_by_id(t, node->id));
    swap_in(t, RECORD_NODE, node->id, z, tell);
}

void journal_remove_node(struct tree *t, uint64_t id, int tell)
{
    swap_in(t, RECORD_NODE, id, NULL, tell);
}

void journal_put(struct tree *t, const struct record *r)
{
    swap_in(t, r->table, r->key, row_new(t, r), TELL_NOTHING);
}

void journal_remove(struct tree *t, int table, uint64_t key)
{
    swap_in(t, table, key, NULL, TELL_NOTHING);
}

static void rewind_rows(struct tree *t)
{
    size_t count;
    const struct swap *swaps = swaps_of(t, &count);

    while (count-- > 0)
        row_swap(t, swaps[count].table, swaps[count].key, swaps[count].before);
}

static void reset(struct tree *t)
{
    t->journal.len = 0;
    t->journal_op = 0;
    t->past.purges.len = 0;
    t->committed_counters = t->counters;
}

void journal_undo(struct tree *t)
{
    size_t count;
    const struct swap *swaps = swaps_of(t, &count);

    rewind_rows(t);
    for (size_t i = 0; i < count; i++)
        row_free(t, swaps[i].table, swaps[i].after);
    t->counters = t->committed_counters;
    reset(t);
}

static void tell_node(const struct tree *t, const struct swap *s, const struct swap *previous)
{
    const struct znode *before = s->before;
    struct node_record node;
    struct node_record replaced;

    znode_unpack(s->after ? s->after : before, &node);
    struct tree_change change = {
        .event = {.kind = (uint8_t)(s->tell & TELL_KIND),
                  .zxid = t->counters.zxid,
                  .entry = tree_entry_of(&node, true)},
        .node = &node,
        .before = before,
        .reshaped = s->tell & TELL_RESHAPED,
        .rewritten = s->tell & TELL_REWRITTEN,
    };
    if (change.event.kind == COORD_APPENDED) {
        size_t old_size = before->size;
        change.event.entry.data = bytes_of(node.data.at + old_size, node.data.len - old_size);
    } else if (change.event.kind == COORD_MOVED) {
        change.event.from_parent = znode_parent(before);
        change.event.from_name = znode_name(before);
        change.from_long_name = znode_long_name(before);
        if (previous && previous->table == RECORD_NODE && previous->tell == TELL_NOTHING &&
            !previous->after) {
            znode_unpack(previous->before, &replaced);
            change.replaced = replaced.id;
            change.replaced_entry = tree_entry_of(&replaced, true);
        }
    }
    t->observer.changed(t->observer_context, &change);
}

static void tell_grant(const struct tree *t, const struct lock_record *lock)
{
    struct tree_change change = {
        .event = {.kind = COORD_GRANTED,
                  .zxid = t->counters.zxid,
                  .fence = lock->fence,
                  .entry.stat.id = lock->node,
                  .lock_token = lock->token},
        .session = lock->session,
    };
    t->observer.changed(t->observer_context, &change);
}

/* A request that is granted at once has no row before, and learns that from its result. */
static bool grants_waiter(const struct swap *s)
{
    const struct record *before = s->before;
    const struct record *after = s->after;

    return s->table == RECORD_LOCK && before && after && before->lock.fence != after->lock.fence;
}

static void tell(const struct tree *t, const struct swap *swaps, size_t count)
{
    for (const struct swap *s = swaps; s < swaps + count; s++) {
        if (s->table == RECORD_NODE && s->tell != TELL_NOTHING)
            tell_node(t, s, s > swaps ? s - 1 : NULL);
        else if (grants_waiter(s))
            tell_grant(t, &((const struct record *)s->after)->lock);
    }
}

/* A later operation may remove the ancestors that an earlier one's path and permissions depend on,
 * so several operations are played again, one at a time, for the observer. */
static void tell_in_steps(struct tree *t, const struct swap *swaps, size_t count)
{
    rewind_rows(t);
    for (size_t start = 0, end = 0; start < count; start = end) {
        for (; end < count && swaps[end].op == swaps[start].op; end++)
            row_swap(t, swaps[end].table, swaps[end].key, swaps[end].after);
        tell(t, swaps + start, end - start);
    }
}

void journal_commit(struct tree *t)
{
    size_t count;
    const struct swap *swaps = swaps_of(t, &count);

    if (count > 0 && t->observer.changed) {
        if (swaps[0].op == swaps[count - 1].op)
            tell(t, swaps, count);
        else
            tell_in_steps(t, swaps, count);
    }
    for (size_t i = 0; i < count; i++)
        if (swaps[i].table == RECORD_NODE)
            past_note_swap(t, swaps[i].before, swaps[i].after);
    past_note_purges(t);
    for (size_t i = 0; i < count; i++) {
        const struct swap *s = &swaps[i];
        cuts_note_change(t, s->table, s->key, s->before);
        t->counters.digest += row_hash(s->table, s->after) - row_hash(s->table, s->before);
        row_free(t, s->table, s->before);
    }
    reset(t);
}
