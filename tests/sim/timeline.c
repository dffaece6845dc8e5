#include "tests/sim/timeline.h"

struct timeline {
    struct sim *sim;
    GPtrArray *versions; /* In the order of their zxids. */
    struct view now;
    GHashTable *next_numbers; /* By directory: the least that a sequential node may have. */
};

struct view view_new(void)
{
    return (struct view){.nodes = g_ptr_array_new()};
}

void view_free(struct view *view)
{
    g_ptr_array_unref(view->nodes);
}

const struct version *view_find(const struct view *view, uint64_t id)
{
    for (unsigned i = 0; i < view->nodes->len; i++) {
        const struct version *node = view->nodes->pdata[i];

        if (node->id == id)
            return node;
    }
    return NULL;
}

void view_advance(struct view *view, const struct timeline *t, uint64_t zxid)
{
    for (; view->versions_seen < t->versions->len; view->versions_seen++) {
        struct version *next = t->versions->pdata[view->versions_seen];

        if (next->zxid > zxid)
            break;
        g_ptr_array_remove_fast(view->nodes, (void *)view_find(view, next->id));
        if (!next->is_gone)
            g_ptr_array_add(view->nodes, next);
    }
}

struct timeline *timeline_new(struct sim *sim)
{
    struct timeline *t = g_new(struct timeline, 1);

    *t = (struct timeline){
        .sim = sim,
        .versions = g_ptr_array_new_with_free_func(g_free),
        .now = view_new(),
        .next_numbers = g_hash_table_new(NULL, NULL),
    };
    return t;
}

void timeline_free(struct timeline *t)
{
    g_ptr_array_unref(t->versions);
    view_free(&t->now);
    g_hash_table_unref(t->next_numbers);
    g_free(t);
}

const struct view *timeline_now(const struct timeline *t)
{
    return &t->now;
}

bool timeline_placed(const struct timeline *t, uint64_t zxid, uint64_t id, uint64_t parent,
                     struct bytes name)
{
    for (unsigned i = t->versions->len; i-- > 0;) {
        const struct version *v = t->versions->pdata[i];

        if (v->id == id && v->zxid <= zxid)
            return !v->is_gone && v->parent == parent && bytes_equal(bytes_of_text(v->name), name);
    }
    return false;
}

static void check_paths(const struct timeline *t, const struct tree *tree)
{
    const GPtrArray *nodes = t->now.nodes;

    CHECK(t->sim, nodes->len + 1 == tree_usage(tree).nodes, "a node came or went unannounced");
    for (unsigned i = 0; i < nodes->len; i++) {
        const struct version *node = nodes->pdata[i], *above = node;
        struct node_record found;

        for (unsigned depth = 0; above && above->parent != COORD_ROOT_ID; depth++)
            above = depth < nodes->len ? view_find(&t->now, above->parent) : NULL;
        CHECK(t->sim, above, "node %" PRIu64 " is cut off from the root", node->id);
        CHECK(t->sim,
              tree_resolve(tree, node->parent, bytes_of_text(node->name), &found) == 0 &&
                  found.id == node->id,
              "node %" PRIu64 " is not found under its name", node->id);
    }
}

static void check_number(struct timeline *t, const struct version *node)
{
    const char *digits = node->name + strlen(SEQUENTIAL_PREFIX);
    void *directory = GSIZE_TO_POINTER(node->parent);
    uint64_t least = GPOINTER_TO_SIZE(g_hash_table_lookup(t->next_numbers, directory)), number;

    CHECK(t->sim,
          strlen(digits) == COORD_SEQUENCE_DIGITS &&
              g_ascii_string_to_unsigned(digits, 10, least, UINT64_MAX, &number, NULL),
          "the sequential node %s came after number %" PRIu64, node->name, least - 1);
    g_hash_table_insert(t->next_numbers, directory, GSIZE_TO_POINTER(number + 1));
    t->sim->tallies[TALLY_SEQUENTIAL_NODES]++;
}

static const struct version *append(struct timeline *t, struct version version)
{
    struct version *copy = g_memdup2(&version, sizeof version);

    g_ptr_array_add(t->versions, copy);
    view_advance(&t->now, t, version.zxid);
    return copy;
}

static struct version version_of(const struct node_record *node, const struct coord_event *event)
{
    struct version v = {
        .zxid = event->zxid,
        .id = node->id,
        .parent = node->parent,
        .kind = (uint8_t)node->kind,
        .is_gone = event->kind == COORD_REMOVED,
        .mzxid = node->mzxid,
        .owner = node->owner,
        .size = (uint32_t)node->data.len,
    };

    INVARIANT(node->name.len < sizeof v.name);
    memcpy(v.name, node->name.at, node->name.len);
    if (v.size > 0) {
        memcpy(&v.head, node->data.at, sizeof v.head);
        memcpy(&v.tail, node->data.at + v.size - sizeof v.tail, sizeof v.tail);
    }
    return v;
}

const struct version *timeline_add(struct timeline *t, const struct tree *tree,
                                   const struct tree_change *change)
{
    const struct coord_event *event = &change->event;

    if (change->replaced)
        append(t, (struct version){.zxid = event->zxid, .id = change->replaced, .is_gone = true});

    const struct version *node = append(t, version_of(change->node, event));
    if (event->kind == COORD_CREATED && g_str_has_prefix(node->name, SEQUENTIAL_PREFIX))
        check_number(t, node);
    if (event->kind == COORD_MOVED && node->kind == COORD_DIRECTORY) {
        check_paths(t, tree);
        t->sim->tallies[TALLY_DIRECTORY_MOVES]++;
    }
    return node;
}
