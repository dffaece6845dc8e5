#include "fs/mount/cache/mirror.h"
#include "lib/base.h"

/* An id that no node has, for a root that has not been found. */
#define NO_ROOT_ID ((UINT64_C(1) << COORD_ID_BITS) - 1)

/* A node's unanswered query. It is dropped with the node's last use. */
struct query {
    struct mirror *mirror;
    struct node *node;
    struct coord_call *call;
    bool listing, first_page;
};

static void ask(struct mirror *m, struct node *node, struct bytes cursor, uint64_t since_zxid);

/* One allocation: the update, then its name and data. */
static struct update *copy_update(const struct update *update)
{
    struct bytes name = update->entry.name, data = update->entry.data;
    struct update *copy = g_malloc(sizeof *copy + name.len + data.len);
    struct buffer tail = {.at = (uint8_t *)(copy + 1), .capacity = name.len + data.len};

    buffer_put(&tail, name.at, name.len);
    buffer_put(&tail, data.at, data.len);
    *copy = *update;
    copy->entry.name.at = tail.at;
    copy->entry.data.at = tail.at + name.len;
    return copy;
}

static void take(struct mirror *m, enum update_kind kind, const struct coord_entry *entry)
{
    struct update update = {kind, *entry};

    if (m->state == MIRROR_IN_STEP)
        cache_update(&m->cache, &update);
    else
        g_ptr_array_add(m->set_aside, copy_update(&update));
}

static void end_updates(struct mirror *m)
{
    if (m->state == MIRROR_CATCHING_UP && m->queries == 0) {
        for (unsigned i = 0; i < m->set_aside->len; i++)
            cache_update(&m->cache, m->set_aside->pdata[i]);
        g_ptr_array_set_size(m->set_aside, 0);
        m->cache.doubts_ids = false;
        m->state = MIRROR_IN_STEP;
        coord_session_resume(m->session);
    }
    if (m->state == MIRROR_IN_STEP)
        cache_end_batch(&m->cache);
}

static void take_page(struct mirror *m, struct node *dir, const struct coord_answer *answer,
                      bool first)
{
    struct coord_entry subject = {.stat.id = dir->stat.id};

    if (first)
        take(m, UPDATE_LISTING_BEGINS, &subject);
    for (uint32_t i = 0; i < answer->child_count; i++) {
        const struct coord_entry *child = &answer->children[i];
        bool is_withheld = !child->has_data && child->stat.size <= COORD_INLINE_DATA_BYTES_MAX;

        take(m, is_withheld ? UPDATE_WITHHELD : UPDATE_ENTRY, child);
    }
    if (answer->cursor.len > 0)
        ask(m, dir, answer->cursor, 0);
    else
        take(m, UPDATE_LISTING_ENDS, &subject);
}

static void on_answer(void *context, const struct coord_answer *answer)
{
    struct query *query = context;
    struct mirror *m = query->mirror;
    struct node *node = query->node;
    bool listing = query->listing, first = query->first_page;

    g_clear_pointer(&node->query, g_free);
    m->queries--;
    if (answer->error == -ECONNRESET)
        return;
    if (answer->error == -ENOENT) {
        take(m, UPDATE_GONE, &(struct coord_entry){.stat.id = node->stat.id});
    } else if (answer->error != 0) {
        if (answer->error == -EACCES)
            value_assign(&node->value, NULL);
        node->error = answer->error;
        node->subscribed = false;
        node->listing = LISTING_NONE;
    } else {
        take(m, UPDATE_ENTRY, &answer->node);
        if (listing && !answer->unchanged)
            take_page(m, node, answer, first);
    }
    end_updates(m);
}

static void drop_query(struct mirror *m, struct node *node)
{
    if (node->query) {
        coord_session_abandon(m->session, node->query->call);
        g_clear_pointer(&node->query, g_free);
        m->queries--;
    }
}

static void ask(struct mirror *m, struct node *node, struct bytes cursor, uint64_t since_zxid)
{
    bool listing = node->listing != LISTING_NONE;
    struct coord_query query = {
        .kind = listing ? COORD_QUERY_LIST : COORD_QUERY_READ,
        .at = node->stat.id,
        .subscribe = true,
        .cursor = cursor,
        .since_zxid = since_zxid,
    };

    drop_query(m, node);
    node->query = g_new(struct query, 1);
    *node->query = (struct query){m, node, NULL, listing, cursor.len == 0};
    node->query->call = coord_session_query(m->session, &query, on_answer, node->query);
    m->queries++;
}

/* If the mirror is catching up, this joins in; if it has no connection, the next one asks. */
static void subscribe(struct mirror *m, struct node *node)
{
    node->subscribed = true;
    if (m->state != MIRROR_DISCONNECTED)
        ask(m, node, (struct bytes){0}, 0);
}

static int take_error(struct node *node)
{
    int error = node->error;

    node->error = 0;
    return node->removed ? -ENOENT : error;
}

int mirror_list(struct mirror *m, struct node *dir)
{
    if (dir->listing == LISTING_COMPLETE)
        return 0;
    if (dir->removed || dir->error)
        return take_error(dir);
    if (dir->listing == LISTING_NONE) {
        dir->listing = LISTING_ASKED;
        subscribe(m, dir);
    }
    return -EAGAIN;
}

int mirror_fetch(struct mirror *m, struct node *node)
{
    if (node_has_value(node))
        return 0;
    if (node->removed || node->error)
        return take_error(node);
    if (!node->query)
        subscribe(m, node);
    return -EAGAIN;
}

void mirror_follow(struct mirror *m, struct node *node)
{
    if (!node->subscribed && !node->removed)
        subscribe(m, node);
}

static void empty_root(struct mirror *m)
{
    struct node *root = m->cache.root;

    value_assign(&root->value, NULL);
    cache_update(&m->cache, &(struct update){UPDATE_LISTING_BEGINS, {.stat.id = root->stat.id}});
    cache_update(&m->cache, &(struct update){UPDATE_LISTING_ENDS, {.stat.id = root->stat.id}});
    cache_end_batch(&m->cache);
}

void mirror_forget(struct mirror *m)
{
    m->in_step_zxid = 0;
    empty_root(m);
}

static void move_root(struct mirror *m, uint64_t id)
{
    struct node *root = m->cache.root;

    coord_session_unsubscribe(m->session, root->stat.id);
    drop_query(m, root);
    cache_set_root(&m->cache, id);
    cache_end_batch(&m->cache);
    if (id == NO_ROOT_ID)
        empty_root(m);
    else
        ask(m, root, (struct bytes){0}, 0);
}

static void on_root_found(void *context, const struct coord_answer *answer)
{
    struct mirror *m = context;

    m->root_query = NULL;
    m->queries--;
    if (answer->error == -ECONNRESET)
        return;
    m->lacks_root = answer->error != 0 || answer->node.stat.kind != COORD_DIRECTORY;
    uint64_t id = m->lacks_root ? NO_ROOT_ID : answer->node.stat.id;

    if (id != m->cache.root->stat.id)
        move_root(m, id);
    end_updates(m);
}

void mirror_check_root(struct mirror *m)
{
    /* Nothing has changed since the end of time, so the answer is short. */
    struct coord_query query = {.kind = COORD_QUERY_LIST,
                                .at = COORD_ROOT_ID,
                                .path = m->root_path,
                                .since_zxid = UINT64_MAX};

    if (!mirror_is_confined(m) || m->root_query || m->state == MIRROR_DISCONNECTED)
        return;
    m->root_query = coord_session_query(m->session, &query, on_root_found, m);
    m->queries++;
}

bool mirror_knows_root(const struct mirror *m)
{
    return !mirror_is_confined(m) ||
           (m->state == MIRROR_IN_STEP && !m->root_query && !m->cache.root->query);
}

void mirror_confine(struct mirror *m, const char *path)
{
    m->root_path = bytes_of_text(path + 1);
    if (mirror_is_confined(m))
        cache_set_root(&m->cache, NO_ROOT_ID);
}

void mirror_connected(struct mirror *m)
{
    GHashTableIter nodes;

    m->state = MIRROR_CATCHING_UP;
    m->cache.root->subscribed = true; /* So there is always an answer to end on. */
    mirror_check_root(m);
    g_hash_table_iter_init(&nodes, m->cache.nodes);
    for (void *value; g_hash_table_iter_next(&nodes, NULL, &value);) {
        struct node *node = value;
        bool whole = node_has_value(node) &&
                     (node->listing == LISTING_NONE || node->listing == LISTING_COMPLETE);

        if (node->subscribed)
            ask(m, node, (struct bytes){0}, whole ? m->in_step_zxid : 0);
    }
}

void mirror_disconnected(struct mirror *m)
{
    if (m->state == MIRROR_IN_STEP)
        m->in_step_zxid = coord_session_status(m->session)->zxid;
    m->state = MIRROR_DISCONNECTED;
    g_ptr_array_set_size(m->set_aside, 0);
}

void mirror_event(struct mirror *m, const struct coord_event *event)
{
    static const enum update_kind KINDS[] = {
        [COORD_CREATED] = UPDATE_WRITTEN,   [COORD_WRITTEN] = UPDATE_WRITTEN,
        [COORD_APPENDED] = UPDATE_APPENDED, [COORD_ATTRIBUTED] = UPDATE_ENTRY,
        [COORD_REMOVED] = UPDATE_GONE,      [COORD_MOVED] = UPDATE_MOVED,
        [COORD_TOUCHED] = UPDATE_ENTRY,
    };

    if (event->entry.stat.id == m->cache.root->stat.id &&
        (event->kind == COORD_REMOVED || event->kind == COORD_MOVED))
        mirror_check_root(m);
    if (event->kind < COUNT(KINDS)) {
        take(m, KINDS[event->kind], &event->entry);
        end_updates(m);
    }
}

static void on_changed(void *context, const struct change *change)
{
    struct mirror *m = context;

    m->changed(m->context, change);
}

static void on_needed(void *context, struct node *dir)
{
    (void)mirror_list(context, dir);
}

static void on_unused(void *context, struct node *node)
{
    struct mirror *m = context;

    if (node->subscribed && m->state != MIRROR_DISCONNECTED && !node->removed)
        coord_session_unsubscribe(m->session, node->stat.id);
    node->subscribed = false;
    node->error = 0;
    drop_query(m, node);
    /* That may have been the last query, and only an answer can end the catching up. */
    if (m->state == MIRROR_CATCHING_UP && m->queries == 0)
        ask(m, m->cache.root, (struct bytes){0}, 0);
}

void mirror_init(struct mirror *m, struct coord_session *session,
                 void (*changed)(void *context, const struct change *change), void *context)
{
    *m = (struct mirror){.session = session,
                         .changed = changed,
                         .context = context,
                         .set_aside = g_ptr_array_new_with_free_func(g_free)};
    cache_init(&m->cache, (struct cache_hooks){on_changed, on_needed, on_unused, m});
    (void)mirror_list(m, m->cache.root);
}

void mirror_destroy(struct mirror *m)
{
    m->state = MIRROR_DISCONNECTED;
    if (m->root_query)
        coord_session_abandon(m->session, m->root_query);
    cache_destroy(&m->cache);
    g_ptr_array_unref(m->set_aside);
}
