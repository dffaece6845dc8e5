#include "fs/mount/keep/keep.h"
#include "fs/mount/keep/paths.h"
#include "fs/mount/keep/rows.h"

enum { NS_PER_MS = 1000000, NS_PER_S = 1000000000, SAVE_PAUSE_MS = 200, RETRY_PAUSE_MS = 2000 };

/* A copy that has not changed is dated anew this often, for its age after a crash. */
#define REDATE_NS (INT64_C(600) * NS_PER_S)

enum reach { REACH_NONE, REACH_WAY, REACH_INSIDE };

struct kept {
    struct node *node; /* Referenced. */
    enum reach reach;
    bool is_saved;
    /* Each link's `data` is set only while the link is in its queue. */
    GList in_all, in_unsure, in_unsaved;
};

struct keep {
    struct cluster *cluster;
    char **wanted;
    const char *mountpoint;
    char **restored; /* The paths of the restored copy, until the cache is in step. */
    struct kept_paths paths;

    GHashTable *by_node;
    GQueue touched; /* References to the nodes that have changed since the last review. */
    /* Queues of struct kept. An unsure node may lack its listing or value. */
    GQueue all, unsure, unsaved;
    struct buffer removals; /* The nodes that have left the copy since the last save, as rows. */

    struct waiter waiter;
    struct copy_job job;
    bool is_busy, has_saved_last;
    bool is_disk_known; /* The saved copy lacks only the unsaved and the removals. */
    bool is_unreadable; /* A load has failed, and no save has succeeded since. */
    int64_t next_save_ms, first_load_ms;
    uint64_t saved_key_zxid; /* That of the saved copy. */

    /* The next times are on the wall clock, and 0 stands for never. */
    int64_t whole_ns;   /* When the cache was last whole and current. */
    int64_t dated_ns;   /* The date that the saved copy bears. */
    int64_t current_ns; /* When the saved copy was last known to be current. */
};

static void enter(GQueue *queue, GList *link, struct kept *kept)
{
    if (link->data)
        return;
    link->data = kept;
    g_queue_push_tail_link(queue, link);
}

static void leave(GQueue *queue, GList *link)
{
    if (g_steal_pointer(&link->data))
        g_queue_unlink(queue, link);
}

static struct kept *find(const struct keep *k, const struct node *node)
{
    return g_hash_table_lookup(k->by_node, node);
}

static void drop(struct keep *k, struct kept *kept)
{
    if (kept->is_saved) {
        buffer_u64(&k->removals, kept->node->stat.id);
        buffer_sized(&k->removals, (struct bytes){0});
    }
    leave(&k->all, &kept->in_all);
    leave(&k->unsure, &kept->in_unsure);
    leave(&k->unsaved, &kept->in_unsaved);
    g_hash_table_remove(k->by_node, kept->node);
    cache_unref(&k->cluster->mirror.cache, kept->node);
    g_free(kept);
}

static void touch(struct keep *k, struct node *node)
{
    g_queue_push_tail(&k->touched, node_ref(node));
}

static void touch_children(struct keep *k, const struct node *dir)
{
    for (GTreeNode *at = dir->children ? g_tree_node_first(dir->children) : NULL; at;
         at = g_tree_node_next(at))
        touch(k, g_tree_node_value(at));
}

static enum reach reach_of(const struct keep *k, const struct node *node)
{
    for (const struct node *up = node; up; up = up->parent)
        if (g_ptr_array_find(k->paths.tops, up, NULL))
            return REACH_INSIDE;
    return g_ptr_array_find(k->paths.nodes, node, NULL) ? REACH_WAY : REACH_NONE;
}

/* Returns false while the node's listing or value is on its way. What the servers refuse is left
 * out of the copy. A directory's data comes with its listing. */
static bool fetch(struct keep *k, const struct kept *kept)
{
    struct mirror *m = &k->cluster->mirror;
    struct node *node = kept->node;

    if (kept->reach != REACH_INSIDE)
        return true;
    int got = node->stat.kind == COORD_DIRECTORY ? mirror_list(m, node) : mirror_fetch(m, node);

    if (got == 0 && node->stat.size > COORD_INLINE_DATA_BYTES_MAX)
        mirror_follow(m, node);
    return got != -EAGAIN;
}

static void review(struct keep *k, struct node *node, bool has_changed)
{
    struct kept *kept = find(k, node);
    enum reach reach = reach_of(k, node), before = kept ? kept->reach : REACH_NONE;

    if (reach == before && (!kept || !has_changed))
        return;
    if ((reach == REACH_INSIDE) != (before == REACH_INSIDE))
        touch_children(k, node);
    if (reach == REACH_NONE) {
        drop(k, kept);
        return;
    }
    if (!kept) {
        kept = g_new0(struct kept, 1);
        kept->node = node_ref(node);
        g_hash_table_insert(k->by_node, node, kept);
        enter(&k->all, &kept->in_all, kept);
    }
    kept->reach = reach;
    enter(&k->unsaved, &kept->in_unsaved, kept);
    if (fetch(k, kept))
        leave(&k->unsure, &kept->in_unsure);
    else
        enter(&k->unsure, &kept->in_unsure, kept);
}

static void review_paths(struct keep *k)
{
    struct mirror *m = &k->cluster->mirror;
    struct kept_paths old = k->paths;

    kept_paths_init(&k->paths, m);
    for (char *const *path = k->wanted; *path; path++)
        if (!k->restored || g_strv_contains((const char *const *)k->restored, *path))
            kept_paths_add(&k->paths, m, *path, k->mountpoint);
    for (unsigned i = 0; i < old.nodes->len; i++)
        review(k, old.nodes->pdata[i], false);
    for (unsigned i = 0; i < k->paths.nodes->len; i++)
        review(k, k->paths.nodes->pdata[i], false);
    kept_paths_destroy(&old, m);
}

/* A refusal touches no node. Answers come in the order asked, so the first unsure one tells. */
static void review_all(struct keep *k)
{
    review_paths(k);
    for (;;) {
        struct node *node = g_queue_pop_head(&k->touched);
        struct kept *unsure = g_queue_peek_head(&k->unsure);

        if (node) {
            review(k, node, true);
            cache_unref(&k->cluster->mirror.cache, node);
        } else if (unsure && fetch(k, unsure)) {
            leave(&k->unsure, &unsure->in_unsure);
        } else {
            return;
        }
    }
}

void keep_changed(struct keep *k, const struct change *change)
{
    const struct kept *kept = find(k, change->node), *above = find(k, change->node->parent);
    bool is_inside =
        (kept && kept->reach == REACH_INSIDE) || (above && above->reach == REACH_INSIDE);

    /* The stat of a directory on the way changes with children that are not kept. */
    if (change->kind == CHANGE_STAT ? is_inside : kept && !is_inside) {
        touch(k, change->node);
        waiter_wake(&k->waiter);
    }
}

static bool is_whole(const struct keep *k)
{
    return k->paths.is_settled && k->unsure.length == 0;
}

static bool has_unsaved(const struct keep *k)
{
    return !k->is_disk_known || k->unsaved.length > 0 || k->removals.len > 0;
}

static void on_saved(struct job *job)
{
    struct keep *k = CONTAINER_OF(job, struct keep, job.job);

    k->is_busy = false;
    k->is_disk_known = k->job.is_done;
    if (k->job.is_done) {
        k->is_unreadable = false;
        k->current_ns = k->dated_ns = k->job.copy.moment_ns;
        k->saved_key_zxid = k->job.copy.key_zxid;
    }
    if (!k->job.is_done || k->dated_ns != 0)
        k->next_save_ms =
            cluster_now_ms(k->cluster) + (k->job.is_done ? SAVE_PAUSE_MS : RETRY_PAUSE_MS);
    buffer_free(&k->job.copy.rows);
    waiter_wake(&k->waiter);
}

/* Saves the copy. If the cache has never been whole (whole_ns is 0), the saved copy is emptied. */
static void save(struct keep *k)
{
    struct buffer rows = k->removals;
    bool replaces = !k->is_disk_known || k->dated_ns == 0 || k->whole_ns == 0;

    k->removals = (struct buffer){0};
    for (const GList *link = replaces ? k->all.head : NULL; link; link = link->next)
        enter(&k->unsaved, &((struct kept *)link->data)->in_unsaved, link->data);
    for (struct kept *kept; (kept = g_queue_peek_head(&k->unsaved));) {
        if (k->whole_ns != 0)
            row_put(&rows, &k->cluster->mirror.cache, kept->node,
                    kept->reach == REACH_INSIDE || kept->node->stat.kind == COORD_SYMLINK);
        kept->is_saved = true;
        leave(&k->unsaved, &kept->in_unsaved);
    }
    k->job = (struct copy_job){{on_saved},
                               {rows, k->whole_ns, cluster_status(k->cluster)->key.zxid, NULL},
                               replaces,
                               false};
    k->is_busy = true;
    k->has_saved_last = k->cluster->is_stopped;
    k->cluster->host->save_copy(k->cluster->host, &k->job);
}

/* A renewal is answered only after all that was committed before it was sent. */
static int64_t renewed_ns(const struct cluster *c)
{
    int64_t renewed_ms = c->fresh_until_ms - cluster_status(c)->timeout_ms;
    int64_t now_ms = cluster_now_ms(c), wall_ns = c->host->wall_ns(c->host);

    return wall_ns - MAX(now_ms - renewed_ms, 0) * NS_PER_MS;
}

static bool has_newer_rights(const struct keep *k)
{
    return cluster_status(k->cluster)->key.zxid > k->saved_key_zxid;
}

static bool may_show_too_much(const struct keep *k)
{
    const struct cluster *c = k->cluster;

    return c->is_revoked || c->mirror.lacks_root || cluster_status(c)->key.has_changed ||
           has_newer_rights(k);
}

static bool wants_save(const struct keep *k)
{
    const struct cluster *c = k->cluster;
    bool is_current = c->mirror.state == MIRROR_IN_STEP && !c->is_stopped;

    if (k->is_busy || k->has_saved_last)
        return false;
    if (may_show_too_much(k))
        return !k->is_disk_known || k->dated_ns != 0 || has_newer_rights(k);
    if (k->whole_ns == 0 || !is_whole(k) || c->mirror.state == MIRROR_CATCHING_UP)
        return false;
    return has_unsaved(k) || k->whole_ns - k->dated_ns > (is_current ? REDATE_NS : 0);
}

static bool needs_copy(const struct keep *k)
{
    const struct cluster *c = k->cluster;
    bool was_never_in_step = c->fresh_until_ms == 0; /* Then the cache is at most an outline. */

    return (was_never_in_step || !is_whole(k)) && c->mirror.state == MIRROR_DISCONNECTED &&
           !may_show_too_much(k) && !k->restored && !k->is_unreadable && k->dated_ns != 0;
}

static void on_loaded(struct job *job)
{
    struct keep *k = CONTAINER_OF(job, struct keep, job.job);

    k->is_busy = false;
    k->is_unreadable = !k->job.is_done;
    k->is_disk_known &= k->job.is_done;
    if (needs_copy(k)) {
        log_line("cut off while a part of a kept subtree was on its way: going back to the copy");
        keep_restore(k, &k->job.copy);
    }
    buffer_free(&k->job.copy.rows);
    waitlist_wake(&k->cluster->news);
}

static void load(struct keep *k)
{
    k->job = (struct copy_job){.job = {on_loaded}};
    k->is_busy = true;
    k->cluster->host->load_copy(k->cluster->host, &k->job);
}

static void go_on(struct waiter *waiter)
{
    struct keep *k = CONTAINER_OF(waiter, struct keep, waiter);
    struct cluster *c = k->cluster;
    bool is_in_step = c->mirror.state == MIRROR_IN_STEP;

    if (is_in_step)
        g_clear_pointer(&k->restored, g_strfreev);
    review_all(k);
    if (may_show_too_much(k))
        k->whole_ns = 0;
    else if (is_in_step && is_whole(k))
        k->whole_ns = renewed_ns(c);
    if (!k->is_busy && !has_unsaved(k) && k->whole_ns != 0)
        k->current_ns = k->whole_ns;

    waiter_wait(waiter, &c->news);
    bool loads = needs_copy(k) && !k->is_busy && !c->is_stopped;
    int64_t due_ms = loads ? MAX(c->fresh_until_ms, k->first_load_ms) : k->next_save_ms;

    if (!loads && !wants_save(k))
        return;
    if (cluster_now_ms(c) < due_ms && !c->is_stopped)
        waiter_wait_until(waiter, due_ms);
    else if (loads)
        load(k);
    else
        save(k);
}

struct keep *keep_new(struct cluster *c, const char *paths, const char *mountpoint)
{
    struct keep *k = g_new(struct keep, 1);

    *k = (struct keep){c, g_strsplit(paths, ":", 0), mountpoint,
                       .by_node = g_hash_table_new(NULL, NULL)};
    /* The root's mode is not known yet, and everybody must be able to reach @status. */
    c->mirror.cache.root->stat.mode = 0755;
    kept_paths_init(&k->paths, &c->mirror);
    waiter_init(&k->waiter, &c->agenda, go_on);
    waiter_wake(&k->waiter);
    return k;
}

void keep_free(struct keep *k)
{
    INVARIANT(!k->is_busy);
    waiter_cancel(&k->waiter);
    for (struct node *node; (node = g_queue_pop_head(&k->touched));)
        cache_unref(&k->cluster->mirror.cache, node);
    while (k->all.head)
        drop(k, k->all.head->data);
    kept_paths_destroy(&k->paths, &k->cluster->mirror);
    g_hash_table_unref(k->by_node);
    g_strfreev(k->wanted);
    g_strfreev(k->restored);
    buffer_free(&k->removals);
    g_free(k);
}

void keep_in_reserve(struct keep *k, const struct copy *copy, int64_t until_ms)
{
    k->current_ns = k->dated_ns = copy->moment_ns;
    k->saved_key_zxid = copy->key_zxid;
    k->first_load_ms = until_ms;
    waiter_wake(&k->waiter);
}

void keep_restore(struct keep *k, const struct copy *copy)
{
    struct mirror *m = &k->cluster->mirror;
    g_autoptr(GHashTable) nodes = rows_restore(buffer_bytes(&copy->rows), m);
    GHashTableIter each;

    for (const GList *link = k->all.head; link; link = link->next) {
        const struct node *node = ((struct kept *)link->data)->node;

        if (!g_hash_table_contains(nodes, node))
            cache_update(&m->cache, &(struct update){UPDATE_GONE, {.stat.id = node->stat.id}});
    }
    cache_end_batch(&m->cache);
    m->in_step_zxid = 0;
    m->cache.doubts_ids = true;
    k->restored = g_strsplit(copy->paths, ":", 0);
    keep_in_reserve(k, copy, 0);
    k->whole_ns = 0;
    review_all(k);
    g_hash_table_iter_init(&each, nodes);
    for (void *node; g_hash_table_iter_next(&each, &node, NULL);)
        cache_unref(&m->cache, node);
}

/* The first of the paths' nodes is the root, which a new keep has a reference to already. */
struct keep_legacy keep_bequeath(const struct keep *k)
{
    GArray *nodes = g_array_new(FALSE, FALSE, sizeof(struct node *));

    INVARIANT(k->touched.length == 0 && !k->is_busy);
    g_array_append_vals(nodes, k->paths.nodes->pdata + 1, k->paths.nodes->len - 1);
    for (const GList *link = k->all.head; link; link = link->next)
        g_array_append_vals(nodes, &((struct kept *)link->data)->node, 1);
    return (struct keep_legacy){nodes, k->restored ? g_strjoinv(":", k->restored) : NULL,
                                k->current_ns, k->saved_key_zxid};
}

void keep_inherit(struct keep *k, struct keep_legacy legacy)
{
    for (unsigned i = 0; i < legacy.nodes->len; i++)
        g_queue_push_tail(&k->touched, g_array_index(legacy.nodes, struct node *, i));
    k->restored = legacy.restored ? g_strsplit(legacy.restored, ":", 0) : NULL;
    k->current_ns = k->dated_ns = legacy.current_ns;
    k->saved_key_zxid = legacy.key_zxid;
    g_array_unref(legacy.nodes);
    g_free(legacy.restored);
}

bool keep_is_restored(const struct keep *k)
{
    return k->restored != NULL;
}

bool keep_fits_key(const struct keep *k)
{
    return k->restored && k->dated_ns != 0 && !may_show_too_much(k);
}

bool keep_covers(const struct keep *k, const struct node *node, const char *name)
{
    const struct kept *kept = find(k, node);

    return kept && (kept->reach == REACH_INSIDE || !name || kept_paths_name(&k->paths, node, name));
}

int64_t keep_age_s(const struct keep *k)
{
    struct host *host = k->cluster->host;
    int64_t age_ns = host->wall_ns(host) - k->current_ns;

    return k->current_ns == 0 ? -1 : MAX(age_ns, 0) / NS_PER_S;
}

bool keep_is_finishing(const struct keep *k)
{
    return k->is_busy || wants_save(k) ||
           (!k->has_saved_last && !is_whole(k) && k->cluster->mirror.state == MIRROR_IN_STEP);
}
