#include "fs/mount/caller.h"
#include "fs/mount/files/birth.h"
#include "fs/mount/files/handle.h"

enum {
    ATTRIBUTES_LIFE_S = 86400,
    /* A file that changed this lately has its attributes asked for each time. Dropping cached ones
     * would also make the kernel ignore the replies that are on their way, against P2. */
    HOT_MS = 100,
    RETRY_LIFE_MS = 10000,
    ANCESTORS_MAX = 16,
};

struct retry {
    struct inode *inode; /* Held. */
    struct hold hold;
    int64_t began_ms;
};

static void retry_free(void *data)
{
    struct retry *retry = data;

    paging_unhold(retry->inode, &retry->hold);
    inode_release(retry->inode);
    g_free(retry);
}

void walkers_init(struct walkers *w)
{
    w->retrying = g_hash_table_new_full(NULL, NULL, NULL, retry_free);
}

static struct walker *slot_of(struct mount *m, pid_t thread)
{
    return &m->walkers.slots[thread % WALKER_SLOTS];
}

/* Returns NULL unless the caller's last lookup was of this inode. */
static struct walker *walker_of(const struct request *r)
{
    struct walker *w = slot_of(r->mount, r->caller.pid);

    return w->thread == r->caller.pid && w->inode == r->inode ? w : NULL;
}

static struct retry *retry_of(const struct request *r)
{
    return g_hash_table_lookup(r->mount->walkers.retrying, GINT_TO_POINTER(r->caller.pid));
}

void paging_unhold(struct inode *inode, struct hold *hold)
{
    if (!hold->link.data)
        return;
    g_queue_unlink(&inode->paging.holds, &hold->link);
    hold->link.data = NULL;
    if (inode->paging.holds.length == 0) {
        value_assign(&inode->paging.value, NULL);
        inode->mount->recheck = true;
    }
}

/* When the last hold ends, or 0 if there is none. */
static int64_t held_until(struct inode *inode)
{
    GQueue *holds = &inode->paging.holds;

    for (struct hold *first;
         (first = g_queue_peek_head(holds)) && first->until_ms <= clock_now_ms();)
        paging_unhold(inode, first);
    return holds->tail ? ((struct hold *)holds->tail->data)->until_ms : 0;
}

static void note_resize(struct paging *p)
{
    p->resizes++;
    p->resized_ms = clock_now_ms();
}

static size_t present_size(const struct inode *inode)
{
    if (inode->birth)
        return birth_size(inode);
    return inode->role == ROLE_STATUS || inode->role == ROLE_BOX ? 0 : inode->node->stat.size;
}

static bool is_behind(struct inode *inode)
{
    const struct paging *p = &inode->paging;

    return held_until(inode) && (p->value != inode->node->value || !node_has_value(inode->node) ||
                                 p->size != inode->node->stat.size);
}

/* Whether a new reader must let the present holds end, rather than add its own to them. */
static bool must_queue(struct inode *inode)
{
    return is_behind(inode) || (inode->paging.writer_waits && held_until(inode));
}

static void catch_up(struct inode *inode)
{
    struct paging *p = &inode->paging;

    if (!held_until(inode) && p->size != present_size(inode)) {
        p->size = present_size(inode);
        note_resize(p);
    }
}

void paging_hold(struct inode *inode, struct hold *hold)
{
    struct paging *p = &inode->paging;

    if (p->holds.length == 0)
        value_assign(&p->value, inode->node->value);
    *hold = (struct hold){.link.data = hold, .until_ms = clock_now_ms() + PAGING_HOLD_MS};
    g_queue_push_tail_link(&p->holds, &hold->link);
}

/* Takes no lock in the kernel, unlike dropping a name or pages. */
static void drop_attributes(struct inode *inode)
{
    fuse_lowlevel_notify_inval_inode(inode->mount->fuse, inode_id(inode), -1, 0);
    inode->paging.cached = false;
    note_resize(&inode->paging);
}

void paging_changed(struct inode *inode)
{
    inode->paging.changed_ms = clock_now_ms();
    if (inode->paging.cached)
        drop_attributes(inode);
}

static bool has_private_views(const struct inode *inode)
{
    for (const GList *link = inode->handles.head; link; link = link->next)
        if (handle_has_own_view(link->data))
            return true;
    return false;
}

static struct stat shared_attributes(struct inode *inode, pid_t thread, double *life_s)
{
    struct paging *p = &inode->paging;
    bool is_helper = thread == inode->mount->replays.helper.pid;
    bool hot = !inode_is_directory(inode) && !is_helper && clock_now_ms() < p->changed_ms + HOT_MS;

    bool private_views = has_private_views(inode);

    catch_up(inode);
    inode->glimpsed |= private_views;
    bool lasting =
        !hot && !private_views && !inode->birth && !inode->node->removed && !is_behind(inode);
    /* A replay must not take the size away from a writer who is about to seek to the end. */
    const struct handle *writer =
        is_helper && !held_until(inode) ? handle_oldest_drafting(inode) : NULL;
    struct stat attributes = inode_stat(inode, writer ? writer->value->bytes.len : p->size);
    if (writer)
        note_resize(p);
    p->number = attributes.st_ino;
    p->cached |= lasting;
    *life_s = lasting ? ATTRIBUTES_LIFE_S : 0;
    return attributes;
}

/* Names are never cached: dropping one needs the directory's lock, which a caller may hold. */
struct fuse_entry_param paging_entry(struct inode *inode, pid_t thread)
{
    struct fuse_entry_param entry = {.ino = inode_id(inode_hold(inode))};

    entry.attr = shared_attributes(inode, thread, &entry.attr_timeout);
    *slot_of(inode->mount, thread) = (struct walker){thread, inode, inode->paging.resizes, true};
    return entry;
}

void paging_reply_shared(struct request *r)
{
    double life_s;
    struct stat attributes = shared_attributes(r->inode, r->caller.pid, &life_s);

    fuse_reply_attr(r->fuse, &attributes, life_s);
    request_end(r);
}

/* fstat names no handle. It is the newest of the calling thread, of its process, or else of its
 * nearest ancestor, from which it will have inherited the descriptor. */
static struct handle *guess_handle(const struct request *r)
{
    const GQueue *handles = &r->inode->handles;
    pid_t thread = r->caller.pid;

    for (const GList *link = handles->tail; link; link = link->prev)
        if (((struct handle *)link->data)->opening_thread == thread)
            return link->data;
    for (unsigned i = 0; handles->length > 1 && thread != 0 && i < ANCESTORS_MAX; i++) {
        for (const GList *link = handles->tail; link; link = link->prev)
            if (caller_same_process(thread, ((struct handle *)link->data)->opener))
                return link->data;
        thread = caller_parent(thread);
    }
    return handles->length == 1 ? handles->head->data : NULL;
}

/* A writer that looks at its file by name expects to see what it wrote. */
static struct handle *viewing_handle(const struct request *r, bool by_path)
{
    if (r->handle || !has_private_views(r->inode))
        return r->handle;
    return by_path ? handle_drafting_for(r->inode, r->caller.pid) : guess_handle(r);
}

static void reply_view(struct request *r, const struct value *view)
{
    struct stat attributes = inode_stat(r->inode, view->bytes.len);

    attributes.st_mtim = timespec_of(view->mtime_ns);
    fuse_reply_attr(r->fuse, &attributes, 0);
    request_end(r);
}

void paging_reply_changed(struct request *r)
{
    const struct handle *handle =
        r->handle ? r->handle : handle_drafting_for(r->inode, r->caller.pid);

    if (!handle || !handle->draft.dirty || held_until(r->inode)) {
        paging_reply_shared(r);
        return;
    }
    note_resize(&r->inode->paging);
    reply_view(r, handle->value);
}

void paging_reply_stat(struct request *r)
{
    struct inode *inode = r->inode;
    struct walker *walker = walker_of(r);
    bool by_path = walker && walker->stat_expected && !inode->unlinked_here;
    struct handle *handle = viewing_handle(r, by_path);
    bool own_view = handle && handle_has_own_view(handle);

    if (by_path && !own_view && !retry_of(r) && is_behind(inode)) {
        request_wait_until(r, held_until(inode));
        return;
    }
    /* Only lseek names its handle, and it reads the size back from the kernel's inode. */
    bool resizes = own_view && handle->value->bytes.len != inode->paging.size;
    if (resizes && r->handle && !paging_may_resize(r))
        return;
    if (walker)
        walker->stat_expected = false;
    if (!own_view) {
        paging_reply_shared(r);
        return;
    }

    /* The kernel passes on, but does not keep, a reply that an invalidation has overtaken. */
    if (resizes && !r->handle)
        drop_attributes(inode);
    reply_view(r, handle->value);
}

bool paging_is_retrying(const struct request *r)
{
    return retry_of(r) != NULL;
}

void paging_end_open(const struct request *r)
{
    struct walker *walker = walker_of(r);

    if (walker)
        walker->inode = NULL;
    g_hash_table_remove(r->mount->walkers.retrying, GINT_TO_POINTER(r->caller.pid));
}

static gboolean is_abandoned(void *thread, void *retry, void *unused)
{
    (void)thread, (void)unused;
    return clock_now_ms() > ((struct retry *)retry)->began_ms + RETRY_LIFE_MS;
}

static struct retry *begin_retry(const struct request *r)
{
    GHashTable *retrying = r->mount->walkers.retrying;
    struct retry *retry = g_new0(struct retry, 1);

    retry->inode = inode_hold(r->inode);
    retry->began_ms = clock_now_ms();
    g_hash_table_foreach_remove(retrying, is_abandoned, NULL);
    g_hash_table_insert(retrying, GINT_TO_POINTER(r->caller.pid), retry);
    return retry;
}

void paging_retry_open(struct request *r, int error)
{
    if (retry_of(r)) {
        paging_end_open(r);
    } else {
        begin_retry(r);
        error = -ESTALE;
    }
    request_reply(r, error);
}

static bool kernel_has_size(const struct request *r)
{
    const struct walker *walker = walker_of(r);
    const struct paging *p = &r->inode->paging;

    return walker ? walker->resizes == p->resizes : clock_now_ms() >= p->resized_ms + HOT_MS;
}

bool paging_open(struct request *r, struct value **value)
{
    struct inode *inode = r->inode;
    const struct retry *retry = retry_of(r);

    if (must_queue(inode)) {
        /* That version was the present one when this call was first here. */
        if (retry && retry->inode == inode && retry->hold.link.data) {
            *value = inode->paging.value;
            return true;
        }
        request_wait_until(r, held_until(inode));
        return false;
    }
    catch_up(inode);
    if (!retry && r->caller.pid != 0 && !kernel_has_size(r)) {
        paging_hold(inode, &begin_retry(r)->hold);
        request_reply(r, -ESTALE);
        return false;
    }
    *value = inode->node->value;
    return true;
}

bool paging_may_resize(struct request *r)
{
    struct inode *inode = r->inode;

    if (r->handle)
        paging_unhold(inode, &r->handle->hold);
    int64_t until_ms = held_until(inode);
    if (until_ms) {
        inode->paging.writer_waits = true;
        request_wait_until(r, until_ms);
        return false;
    }
    inode->paging.writer_waits = false;
    inode->paging.changed_ms = clock_now_ms();
    note_resize(&inode->paging);
    return true;
}

bool paging_read(struct request *r, struct bytes *bytes)
{
    struct inode *inode = r->inode;
    struct paging *p = &inode->paging;

    if (!held_until(inode)) {
        if (!request_await(r, mirror_fetch(&r->mount->mirror, inode->node)))
            return false;
        catch_up(inode);
    }
    if (!r->handle->hold.link.data && !must_queue(inode))
        paging_hold(inode, &r->handle->hold);
    *bytes = value_slice(p->value, r->offset, MIN(r->size, p->size - MIN(p->size, r->offset)));
    return true;
}
