#include "fs/mount/files/handle.h"
#include "fs/host/proc.h"
#include "fs/mount/caller.h"
#include "fs/mount/calls/calls.h"
#include "fs/mount/files/birth.h"
#include "fs/mount/files/ephemerals.h"
#include "fs/mount/files/locks.h"

struct handle *handle_new(struct inode *inode, const struct request *r)
{
    struct handle *handle = g_new(struct handle, 1);
    *handle = (struct handle){
        .inode = inode_hold(inode),
        .link.data = handle,
        .publishing_link.data = handle,
        .holds = 1,
        .flags = r->file.flags,
        .uid = r->caller.uid,
        .opening_thread = r->caller.pid,
        .opener =
            r->file.flags & (O_ACCMODE | O_CREAT) ? proc_process(r->caller.pid) : r->caller.pid,
        .open_file = ++r->mount->open_files,
        .opened_ms = r->began_ms,
    };
    if ((handle->flags & O_ACCMODE) != O_RDONLY)
        handle->dir = node_hold(inode->role == ROLE_DATA ? inode->node : inode->node->parent);
    g_queue_push_tail_link(&inode->handles, &handle->link);
    return handle;
}

struct handle *handle_hold(struct handle *handle)
{
    if (handle)
        handle->holds++;
    return handle;
}

void handle_release(struct handle *handle)
{
    if (!handle || --handle->holds > 0)
        return;
    struct inode *inode = handle->inode;
    struct mount *m = inode->mount;

    draft_discard(handle, 0);
    inode->glimpsed |= inode->handles.length > 1;
    paging_unhold(inode, &handle->hold);
    g_queue_unlink(&inode->handles, &handle->link);
    /* In this order, so that whoever waits for the lock finds a held file gone. */
    if (inode->handles.length == 0)
        ephemerals_closed(inode);
    lock_release(handle);
    status_close(handle);
    cache_release(&m->mirror.cache, handle->dir);
    inode_release(inode);
    g_free(handle);
}

static bool is_present_version(const struct handle *handle)
{
    const struct node *node = handle->inode->node;

    return handle->value == node->value && handle->value->rewrite_zxid == node->stat.rewrite_zxid;
}

void handle_set_version(struct handle *handle, struct value *value)
{
    value_assign(&handle->value, value);
    handle->seen_mzxid = value ? value->mzxid : 0;
}

bool handle_await_value(struct request *r)
{
    struct handle *handle = r->handle;
    struct node *node = handle->inode->node;

    /* The present version may lack a tail that was appended. */
    if (handle->value && (handle->draft.dirty || !is_present_version(handle) || node->removed))
        return true;
    int result = handle->inode->birth ? -ENOENT : mirror_fetch(&r->mount->mirror, node);
    if (result != -ENOENT && !request_await(r, result))
        return false;
    if (!handle->value && result == 0)
        handle_set_version(handle, node->value);
    /* Of a removed file, only the size can matter to a handle that cannot read. */
    if (!handle->value && (node->stat.size == 0 || (handle->flags & O_ACCMODE) == O_WRONLY)) {
        handle->value = value_new((struct bytes){0});
        value_resize(handle->value, node->stat.size);
    }
    if (!handle->value)
        request_reply(r, -ESTALE); /* It was removed before this host had ever read it. */
    return handle->value != NULL;
}

void handle_refresh(struct handle *handle)
{
    const struct inode *inode = handle->inode;

    if (!handle->draft.dirty && !inode->birth &&
        (!inode->node->removed || node_has_value(inode->node)))
        value_assign(&handle->value, NULL);
}

bool handle_has_own_view(const struct handle *handle)
{
    return handle->value && (handle->draft.dirty || !is_present_version(handle));
}

struct handle *handle_drafting_for(const struct inode *inode, pid_t thread)
{
    for (const GList *link = inode->handles.tail; link; link = link->prev) {
        struct handle *handle = link->data;
        if (handle->draft.dirty && caller_same_process(thread, handle->opener))
            return handle;
    }
    return NULL;
}

struct handle *handle_oldest_drafting(const struct inode *inode)
{
    for (const GList *link = inode->handles.head; link; link = link->next)
        if (((struct handle *)link->data)->draft.dirty)
            return link->data;
    return NULL;
}

void draft_begin(struct handle *handle, bool replaces)
{
    struct draft *draft = &handle->draft;

    if (!draft->dirty) {
        struct value *copy =
            value_new(replaces ? (struct bytes){0} : buffer_bytes(&handle->value->bytes));

        *draft = (struct draft){
            .dirty = true,
            .base_mzxid = handle->seen_mzxid,
            .lock_losses = handle->inode->mount->lock_losses,
            .began_ms = clock_now_ms(),
        };
        value_assign(&handle->value, NULL);
        handle->value = copy;
    }
    if (replaces)
        value_resize(handle->value, 0);
    draft->replaces |= replaces;
    draft->doomed = false;
    draft->times.flags &= ~(uint32_t)COORD_SET_MTIME;
    handle->value->mtime_ns = clock_wall_ns();
}

void draft_end(struct handle *handle)
{
    struct inode *inode = handle->inode;

    INVARIANT(!handle->draft.call);
    if (handle->draft.writers)
        g_hash_table_unref(handle->draft.writers);
    if (handle->draft.dirty)
        inode->mount->recheck = true;
    handle->draft = (struct draft){0};
    if (inode->birth && !handle_oldest_drafting(inode))
        birth_abort(inode);
}

void draft_discard(struct handle *handle, int error)
{
    /* The kernel's idea of the size came from the draft. */
    if (handle->draft.dirty)
        paging_changed(handle->inode);
    value_assign(&handle->value, NULL);
    handle->error = error;
    draft_end(handle);
}

bool draft_has_writer(const struct handle *handle, pid_t thread)
{
    GHashTable *writers = handle->draft.writers;

    return writers && g_hash_table_contains(writers, GINT_TO_POINTER(proc_process(thread)));
}

void draft_add_writer(struct handle *handle, pid_t thread)
{
    struct draft *draft = &handle->draft;

    draft->written = true;
    if (thread == 0 || thread == handle->opening_thread)
        return;
    if (!draft->writers)
        draft->writers = g_hash_table_new(NULL, NULL);
    g_hash_table_add(draft->writers, GINT_TO_POINTER(proc_process(thread)));
}

bool draft_is_bare(const struct handle *handle)
{
    const struct draft *draft = &handle->draft;

    return draft->dirty && draft->replaces && !draft->written && !draft->call &&
           !handle->inode->birth && handle->value->bytes.len == 0;
}
