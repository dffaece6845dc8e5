/* The mount's cache: after any changes during a cut, it must hold the true tree, and what it
 * reports must take a watcher from the old tree to that one. */
#include "fs/mount/cache/cache.h"
#include "lib/base.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

enum { NODES = 96, NAMES = 4, SEEDS = 3000, ROUNDS = 4, STEPS_MAX = 16 };

/* Indexed by id. A node without a parent is not in the tree. */
struct model {
    struct {
        uint64_t parent, mzxid;
        char name[2];
        bool is_dir;
    } nodes[NODES];
};

static struct model truth, told;
static struct cache cache;
static struct node *held[NODES];
static uint64_t next_id, zxid;
static GRand *dice;

static uint64_t roll(uint64_t from, uint64_t below)
{
    return (uint64_t)g_rand_int_range(dice, (int)from, (int)below);
}

static bool is_within(const struct model *m, uint64_t id, uint64_t dir)
{
    while (id != 0 && id != dir)
        id = m->nodes[id].parent;
    return id != 0;
}

/* Any child, if name is NULL. */
static uint64_t child_of(const struct model *m, uint64_t dir, const char *name)
{
    for (uint64_t id = COORD_ROOT_ID + 1; id < NODES; id++)
        if (m->nodes[id].parent == dir && (!name || strcmp(m->nodes[id].name, name) == 0))
            return id;
    return 0;
}

static void put(struct model *m, uint64_t id, uint64_t dir, const char *name)
{
    m->nodes[id].parent = dir;
    m->nodes[id].name[0] = name[0];
}

static void change_at_random(void)
{
    uint64_t id = roll(COORD_ROOT_ID, next_id), dir = roll(COORD_ROOT_ID, next_id);
    char name[] = {(char)('a' + roll(0, NAMES)), '\0'};
    uint64_t occupant = child_of(&truth, dir, name), choice = roll(0, 6);
    bool exists = truth.nodes[id].parent != 0;
    bool has_room = truth.nodes[dir].is_dir && is_within(&truth, dir, COORD_ROOT_ID);

    if (choice < 2 && has_room && !occupant && next_id < NODES) {
        truth.nodes[next_id].is_dir = choice == 0;
        truth.nodes[next_id].mzxid = ++zxid;
        put(&truth, next_id++, dir, name);
    } else if (choice == 2 && exists && !child_of(&truth, id, NULL)) {
        truth.nodes[id].parent = 0;
    } else if (choice == 3 && exists) {
        truth.nodes[id].mzxid = ++zxid;
    } else if (exists && has_room && !is_within(&truth, dir, id) &&
               (!occupant || !child_of(&truth, occupant, NULL))) {
        truth.nodes[occupant].parent = 0;
        put(&truth, id, dir, name);
    }
}

static void update(enum update_kind kind, uint64_t id)
{
    struct coord_stat stat = {.id = id,
                              .parent = truth.nodes[id].parent,
                              .mzxid = truth.nodes[id].mzxid,
                              .kind = truth.nodes[id].is_dir ? COORD_DIRECTORY : COORD_FILE};

    cache_update(&cache,
                 &(struct update){kind, {stat, bytes_of_text(truth.nodes[id].name), {0}, false}});
}

static void list(uint64_t dir)
{
    if (!is_within(&truth, dir, COORD_ROOT_ID)) {
        update(UPDATE_GONE, dir);
        return;
    }
    update(UPDATE_ENTRY, dir);
    update(UPDATE_LISTING_BEGINS, dir);
    for (uint64_t id = COORD_ROOT_ID + 1; id < NODES; id++)
        if (truth.nodes[id].parent == dir)
            update(UPDATE_ENTRY, id);
    update(UPDATE_LISTING_ENDS, dir);
}

/* As a recursive watcher does on hearing of a directory, it looks for itself. */
static void follow_new_directories(void)
{
    for (uint64_t id = COORD_ROOT_ID; id < next_id; id++) {
        struct node *node = cache_find(&cache, id);

        if (!node || node->stat.kind != COORD_DIRECTORY || node->listing == LISTING_COMPLETE)
            continue;
        cache_unref(&cache, g_steal_pointer(&held[id]));
        held[id] = node_ref(node);
        node->listing = LISTING_ASKED;
        list(id);
        cache_end_batch(&cache);
        told.nodes[id].mzxid = truth.nodes[id].mzxid;
        for (uint64_t child = COORD_ROOT_ID + 1; child < NODES; child++)
            if (truth.nodes[child].parent == id)
                told.nodes[child] = truth.nodes[child];
        id = COORD_ROOT_ID;
    }
}

static void on_changed(void *context, const struct change *change)
{
    uint64_t id = change->node->stat.id;

    (void)context;
    if (change->kind == CHANGE_WRITTEN)
        told.nodes[id].mzxid = change->node->stat.mzxid;
    if (change->kind > CHANGE_REMOVED)
        return;
    if (change->from.dir)
        assert_int_equal(child_of(&told, change->from.dir->stat.id, change->from.name), id);
    told.nodes[id].parent = 0;
    if (!change->to.dir)
        return;
    uint64_t dir = change->to.dir->stat.id,
             replaced = change->replaced ? change->replaced->stat.id : 0;
    assert_int_equal(child_of(&told, dir, change->to.name), replaced);
    assert_false(is_within(&told, dir, id));
    told.nodes[replaced].parent = 0;
    put(&told, id, dir, change->to.name);
    if (change->kind == CHANGE_CREATED)
        told.nodes[id].mzxid = change->node->stat.mzxid;
}

static void ignore(void *context, struct node *node)
{
    (void)context, (void)node;
}

static void read_all_again(void)
{
    uint64_t first = roll(0, NODES);

    for (uint64_t i = 0; i < NODES; i++) {
        uint64_t id = (first + i * 7) % NODES;
        if (held[id] && !held[id]->removed)
            list(id);
    }
    cache_end_batch(&cache);
}

static void assert_all_agree(void)
{
    for (uint64_t id = COORD_ROOT_ID + 1; id < next_id; id++) {
        const struct node *node = cache_find(&cache, id);

        assert_int_equal(told.nodes[id].parent, truth.nodes[id].parent);
        assert_int_equal(node != NULL, truth.nodes[id].parent != 0);
        if (!node)
            continue;
        assert_string_equal(told.nodes[id].name, truth.nodes[id].name);
        assert_int_equal(told.nodes[id].mzxid, truth.nodes[id].mzxid);
        assert_ptr_equal(
            node_child(cache_find(&cache, truth.nodes[id].parent), truth.nodes[id].name), node);
    }
}

static void run_seed(uint32_t seed)
{
    dice = g_rand_new_with_seed(seed);
    truth = told = (struct model){.nodes[COORD_ROOT_ID].is_dir = true};
    next_id = COORD_ROOT_ID + 1;
    cache_init(&cache, (struct cache_hooks){on_changed, ignore, ignore, NULL});
    while (next_id < NODES / 8 && roll(0, 200) != 0)
        change_at_random();
    follow_new_directories();
    for (int round = 0; round < ROUNDS; round++) {
        for (uint64_t steps = roll(1, STEPS_MAX) * NAMES; steps > 0; steps--)
            change_at_random();
        read_all_again();
        follow_new_directories();
        assert_all_agree();
    }
    for (size_t id = 0; id < NODES; id++)
        cache_unref(&cache, g_steal_pointer(&held[id]));
    cache_destroy(&cache); /* Checks that no node is left. */
    g_rand_free(dice);
}

static void net_difference_leads_from_the_old_tree_to_the_new(void **state)
{
    (void)state;
    for (uint32_t seed = 1; seed <= SEEDS; seed++)
        run_seed(seed);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(net_difference_leads_from_the_old_tree_to_the_new)};

    return cmocka_run_group_tests(tests, NULL, NULL);
}
