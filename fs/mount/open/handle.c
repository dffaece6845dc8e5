#include "fs/mount/open/handle.h"

#include <fcntl.h>

enum { HANDLE_BYTES = 1024, USER_BYTES_MAX = 64 << 20, ROOT_BYTES_MAX = 1 << 30 };

void handles_init(struct handles *table, struct cluster *c)
{
    *table = (struct handles){.cluster = c,
                              .by_id = g_hash_table_new(g_int64_hash, g_int64_equal),
                              .accounts = g_hash_table_new(NULL, NULL)};
}

void handles_destroy(struct handles *table)
{
    INVARIANT(g_hash_table_size(table->by_id) == 0 && g_hash_table_size(table->accounts) == 0);
    g_hash_table_unref(table->by_id);
    g_hash_table_unref(table->accounts);
}

struct handle *handle_find(const struct handles *table, uint64_t id)
{
    return g_hash_table_lookup(table->by_id, &id);
}

const struct handle *handle_of_ancestry(const GList *link, pid_t thread, bool skips_confirmed)
{
    for (; link; link = link->prev) {
        const struct handle *handle = link->data;
        struct host *host = handle->table->cluster->host;
        bool is_skipped = skips_confirmed && handle->certainty == OPEN_CONFIRMED;
        pid_t opener = is_skipped ? 0 : host->process_of(host, handle->opening.thread);

        if (opener != 0 && host_descends_from(host, thread, opener))
            return handle;
    }
    return NULL;
}

static size_t account_of(const struct handles *table, uid_t uid)
{
    return GPOINTER_TO_SIZE(g_hash_table_lookup(table->accounts, GUINT_TO_POINTER(uid)));
}

bool handles_fit_memory(const struct handles *table, uid_t uid, size_t bytes)
{
    return account_of(table, uid) + bytes <= (uid == 0 ? ROOT_BYTES_MAX : USER_BYTES_MAX);
}

static void set_charge(struct handle *handle, size_t bytes)
{
    GHashTable *accounts = handle->table->accounts;
    size_t total = account_of(handle->table, handle->uid) - handle->charged_bytes + bytes;

    handle->charged_bytes = bytes;
    if (total == 0)
        g_hash_table_remove(accounts, GUINT_TO_POINTER(handle->uid));
    else
        g_hash_table_insert(accounts, GUINT_TO_POINTER(handle->uid), GSIZE_TO_POINTER(total));
}

struct value *handle_value(const struct handle *handle)
{
    if (handle->draft)
        return handle->draft->value;
    return handle->own_value ? handle->own_value : handle->inode->value;
}

bool handle_has_diverged(const struct handle *handle)
{
    return handle_value(handle) && handle_value(handle) != handle->inode->value;
}

void handle_set_own_value(struct handle *handle, struct value *value)
{
    value_assign(&handle->own_value, value == handle->inode->value ? NULL : value);
    if (handle_has_diverged(handle)) {
        handle->inode->is_uncached = true;
        inode_drop_attributes(handle->inode);
    }
    handle_charge(handle, 0);
}

/* The present version is the cache's. Of the readers of an old one, the first pays for all. */
void handle_charge(struct handle *handle, size_t more)
{
    const struct value *value = handle_value(handle);
    bool pays = value && value != handle->inode->file->node->value &&
                (handle->draft || handle->own_value || !handle->link.prev);

    set_charge(handle, HANDLE_BYTES + more + (pays ? value->bytes.len : 0));
}

void handles_changed(const struct node *node)
{
    for (const struct file *file = node->files; file; file = file->next)
        for (const GList *of = file->inodes.head; of && file_has_versions(file); of = of->next)
            for (const GList *link = ((struct inode *)of->data)->handles.head; link;
                 link = link->next)
                handle_charge(link->data, 0);
}

static void follow_file(void *id, void *handle, void *mirror)
{
    const struct file *file = ((struct handle *)handle)->inode->file;

    (void)id;
    if (file->role == ROLE_NODE && file_has_versions(file) && !file->birth && !file->past)
        mirror_follow(mirror, file->node);
}

void handles_follow_files(const struct handles *table)
{
    g_hash_table_foreach(table->by_id, follow_file, &table->cluster->mirror);
}

struct handle *handle_new(struct handles *table, struct inode *inode, struct draft *draft,
                          const struct caller *caller, int flags)
{
    struct handle *handle = g_new(struct handle, 1);

    *handle = (struct handle){
        .table = table,
        .opening = {.id = ++table->last_id,
                    .thread = draft && draft->writers == 1 ? draft->opener : caller->thread,
                    .at_ms = cluster_now_ms(table->cluster)},
        .inode = inode_ref(inode),
        .link.data = handle,
        .unconfirmed_link.data = handle,
        .refs = 1,
        .flags = flags,
        .uid = caller->uid,
        .draft = draft,
        .certainty = OPEN_CONFIRMED,
    };
    inode_pin(inode);
    g_queue_push_tail_link(&inode->handles, &handle->link);
    g_hash_table_insert(table->by_id, &handle->opening.id, handle);
    handle_charge(handle, 0);
    return handle;
}

void handle_revive(struct handles *table, uint64_t id, struct inode *dir,
                   const struct caller *caller)
{
    uint64_t last_id = table->last_id;

    table->last_id = id - 1;
    handle_new(table, dir, NULL, caller, O_RDONLY);
    table->last_id = last_id;
}

struct handle *handle_ref(struct handle *handle)
{
    if (handle)
        handle->refs++;
    return handle;
}

static void set_certainty(struct handle *handle, enum certainty certainty)
{
    if (handle->certainty == OPEN_UNCONFIRMED)
        g_queue_unlink(&handle->table->unconfirmed, &handle->unconfirmed_link);
    route_clear(&handle->route);
    handle->certainty = certainty;
}

void handle_unref(struct handle *handle)
{
    if (!handle || --handle->refs > 0)
        return;
    struct host *host = handle->table->cluster->host;
    struct inode *inode = handle->inode;

    INVARIANT(!handle->status && !handle->page);
    /* In this order, so that whoever waits for the lock finds a file from @held gone. */
    if (handle->draft)
        draft_leave(handle->draft);
    opening_close(&handle->opening);
    /* Nothing looks that name up again, so the kernel would keep the inode for good. */
    if (handle->box_name)
        host->drop_name(host, handle->box, handle->box_name);
    set_certainty(handle, OPEN_DOUBTFUL);
    set_charge(handle, 0);
    g_hash_table_remove(handle->table->by_id, &handle->opening.id);
    g_queue_unlink(&inode->handles, &handle->link);
    if (inode->handles.head && file_has_versions(inode->file))
        handle_charge(inode->handles.head->data, 0);
    value_assign(&handle->own_value, NULL);
    g_free(handle->box_name);
    g_free(handle);
    inode_unpin(inode);
    inode_unref(inode);
}

void handle_await_confirmation(struct handle *handle, struct route *route)
{
    INVARIANT(handle->certainty == OPEN_CONFIRMED);
    if (route_length(route) == 0)
        return;
    handle->certainty = OPEN_UNCONFIRMED;
    handle->route = *route;
    *route = (struct route){0};
    g_queue_push_tail_link(&handle->table->unconfirmed, &handle->unconfirmed_link);
}

void handle_doubt(struct handle *handle)
{
    set_certainty(handle, OPEN_DOUBTFUL);
}

void handle_copy_certainty(struct handle *handle, const struct handle *first)
{
    struct route route = {0};

    if (!first)
        return;
    route_extend(&route, &first->route);
    handle_await_confirmation(handle, &route);
    if (first->certainty == OPEN_DOUBTFUL)
        handle_doubt(handle);
}

bool handles_rest_on(const struct handles *table, const struct file *file)
{
    for (const GList *link = file ? table->unconfirmed.head : NULL; link; link = link->next)
        if (route_passes(&((struct handle *)link->data)->route, file->node->stat.id))
            return true;
    return false;
}

void handles_confirm(struct handles *table, uint64_t up_to_id, int64_t before_ms)
{
    for (struct handle *handle;
         (handle = g_queue_peek_head(&table->unconfirmed)) &&
         (handle->opening.id <= up_to_id || handle->opening.at_ms < before_ms);)
        set_certainty(handle, route_first_fallen(&handle->route, &table->cluster->mirror.cache)
                                  ? OPEN_DOUBTFUL
                                  : OPEN_CONFIRMED);
}
