/* attributes.c: the replies that carry a file's attributes, and whose size each gives (P3). */
#include "fs/mount/caller.h"
#include "fs/mount/paging/private.h"

enum { ATTRIBUTES_LIFE_S = 86400, ANCESTORS_MAX = 16 };

static bool has_private_views(const struct inode *inode)
{
    for (const GList *link = inode->handles.head; link; link = link->next)
        if (handle_has_own_view(link->data))
            return true;
    return false;
}

/* Fills in the attributes that all may see, and returns how long the kernel may use them, in
 * seconds. A replay's reply may displace that of a seek to the end, so it gives the size that a
 * handle has been told, or else the present one. */
static double share(const struct request *r, struct inode *inode, struct stat *attributes)
{
    struct paging *p = &inode->paging;
    bool private_views = has_private_views(inode);

    if (!request_is_replay(r) || !private_views || p->number == 0)
        catch_up(inode);
    tell_access(inode);
    *attributes = inode_stat(inode, p->size);
    p->number = attributes->st_ino;
    inode->glimpsed |= private_views;
    if (p->retries > 0 || is_checking_access(inode) || private_views || inode->birth ||
        inode->node->removed || is_behind(inode) || p->size != present_size(inode))
        return 0;
    p->cached = true;
    return ATTRIBUTES_LIFE_S;
}

/* Names are never cached: dropping one needs the directory's lock, which a caller may hold. */
struct fuse_entry_param paging_entry(const struct request *r, struct inode *inode)
{
    struct fuse_entry_param entry = {.ino = inode_id(inode_hold(inode))};
    struct thread *thread = thread_of(r);

    if (!request_is_replay(r))
        settle_size(inode);
    entry.attr_timeout = share(r, inode, &entry.attr);
    thread->lookup.found = inode;
    thread->lookup.voidings = inode->paging.voidings;
    thread->lookup.stat_expected = true;
    thread->lookup.cached = entry.attr_timeout > 0;
    thread->lookup.checks_access = is_checking_access(inode) && !request_is_replay(r);
    if (thread->lookup.checks_access) /* Keeps other lookups waiting. */
        paging_override(r, inode, OVERRIDE_EXACTLY, inode->paging.size);
    return entry;
}

/* What the kernel takes regardless it must not keep, since a drop may have overtaken it. */
struct fuse_entry_param paging_new_entry(const struct request *r, struct inode *inode)
{
    struct fuse_entry_param entry = paging_entry(r, inode);

    entry.attr_timeout = 0;
    paging_override(r, inode, OVERRIDE_EXACTLY, inode->paging.size);
    return entry;
}

static void reply(struct request *r, const struct stat *attributes, double life_s)
{
    fuse_reply_attr(r->fuse, attributes, life_s);
    request_end(r);
}

/* The kernel is sure to take this reply. */
static void reply_binding(struct request *r, enum override how, const struct stat *attributes)
{
    tell_access(r->inode);
    paging_override(r, r->inode, how, (size_t)attributes->st_size);
    thread_of(r)->override.has_new_access = true;
    /* Until its own chmod has returned, nobody on this host can count on the new mode. */
    if (r->flags & (FUSE_SET_ATTR_MODE | FUSE_SET_ATTR_UID | FUSE_SET_ATTR_GID))
        r->inode->paging.access.taken_ms = 0;
    reply(r, attributes, 0);
}

void paging_reply_shared(struct request *r)
{
    struct stat attributes;
    double life_s = share(r, r->inode, &attributes);

    reply(r, &attributes, life_s);
}

/* One who may be using the pages is not told of appends that they do not have yet. */
static struct stat view_attributes(const struct handle *handle)
{
    const struct paging *p = &handle->inode->paging;
    bool paged = held_until(handle->inode) && handle->hold.link.data && handle->value == p->value;
    struct stat attributes = inode_stat(handle->inode, paged ? p->size : handle->value->bytes.len);

    attributes.st_mtim = timespec_of(handle->value->mtime_ns);
    return attributes;
}

/* A writer gets the size of its draft, where the kernel will append. */
void paging_reply_changed(struct request *r)
{
    const struct handle *handle =
        r->handle ? r->handle : handle_drafting_for(r->inode, r->caller.pid);
    enum override how = r->flags & FUSE_SET_ATTR_SIZE ? OVERRIDE_TRUNCATION : OVERRIDE_EXACTLY;
    struct stat attributes;

    if (handle && handle->draft.dirty && !held_until(r->inode))
        attributes = view_attributes(handle);
    else
        share(r, r->inode, &attributes);
    reply_binding(r, how, &attributes);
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

/* Whose version the caller should see, or NULL if it is the one that all may see. */
static const struct handle *viewing_handle(const struct request *r, bool by_path)
{
    bool behind = is_behind(r->inode);
    const struct handle *handle = r->handle;

    if (!behind && !has_private_views(r->inode))
        return NULL;
    /* After a lookup that was cached this is a later fstat, or else a stat that has met a change.
     * Every version that is open now was the present one at the lookup, so either may get it. */
    if (!handle && (!by_path || thread_of(r)->lookup.cached))
        handle = guess_handle(r);
    /* A writer that looks at its file by name expects to see what it wrote. Others must not. */
    if (!r->handle && by_path && (!handle || handle->draft.dirty))
        handle = handle_drafting_for(r->inode, r->caller.pid);
    /* read(2) goes on into appends that the holds keep from the kernel. */
    return handle && handle->value && (behind || handle_has_own_view(handle)) ? handle : NULL;
}

/* Mostly the caller gets a reply that a drop has voided, which the kernel passes on but does not
 * keep. It must keep it in three cases:
 *   - lseek, the only call that names its handle, reads the size back from the kernel's inode.
 *   - So does a writer that maps or sends its draft.
 *   - The mode or owner is new. The drop would void the replies to permission checks too, which
 *     would then go by the old ones. */
static bool offer_size(struct request *r, const struct handle *handle, size_t size)
{
    struct inode *inode = r->inode;

    tell_access(inode);
    if (size == inode->paging.size)
        return true;
    if (r->handle || (handle->draft.dirty && !held_until(inode)) ||
        clock_now_ms() < inode->paging.access.taken_ms) {
        if (!paging_may_resize(r))
            return false;
        tell_size(inode, size);
    } else if (inode->paging.retries > 0 && held_until(inode)) {
        request_wait_until(r, held_until(inode)); /* The drop would void a retry's replies too. */
        return false;
    } else {
        drop_attributes(inode);
    }
    return true;
}

void paging_reply_stat(struct request *r)
{
    struct inode *inode = r->inode;
    struct thread *thread = thread_of(r);
    bool by_path =
        thread->lookup.found == inode && thread->lookup.stat_expected && !inode->unlinked_here;
    bool for_retry = holds_for_retry(r, inode);
    const struct handle *handle = for_retry ? NULL : viewing_handle(r, by_path);

    if (handle) {
        struct stat attributes = view_attributes(handle);

        if (!offer_size(r, handle, (size_t)attributes.st_size))
            return;
        reply(r, &attributes, 0);
    } else if (by_path && !for_retry && is_behind(inode)) {
        request_wait_until(r, held_until(inode));
        return;
    } else if (by_path && thread->lookup.checks_access && is_checking_access(inode) &&
               thread->lookup.voidings == inode->paging.voidings) {
        struct stat attributes;

        share(r, inode, &attributes);
        reply_binding(r, OVERRIDE_EXACTLY, &attributes);
    } else {
        paging_reply_shared(r);
    }
    thread->lookup.stat_expected &= thread->lookup.found != inode;
}
