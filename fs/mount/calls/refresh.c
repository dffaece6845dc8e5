/* refresh.c: brings a lock's new holder up to date. It has usually opened the file before its
 * predecessor wrote, and this is the one time that an open file changes its version. */
#include "fs/mount/calls/steps.h"

/* flock(1) takes a lock for the shell that opened the file. */
static bool is_holders(const struct request *r, const struct handle *handle)
{
    struct host *host = request_host(r);

    if (handle == r->handle)
        return true;
    pid_t opener = host->process_of(host, handle->opening.thread);
    return opener != 0 && (opener == request_process(r) ||
                           opener == host->process_of(host, r->handle->opening.thread));
}

/* Another open file that is waiting for a lock will be brought up to date by its own grant. */
bool may_move_inode(const struct request *r, const struct handle *handle)
{
    for (const GList *link = handle->inode->handles.head; link; link = link->next) {
        const struct handle *other = link->data;

        if (other->draft || (other->opening.locks.length == 0 && !is_holders(r, other)))
            return false;
    }
    return true;
}

static bool is_outdated(const struct handle *handle)
{
    const struct node *node = handle->inode->file->node;
    const struct draft *draft = handle->draft;

    if (!draft)
        return handle_value(handle) != node->value || !node_has_value(node);
    if (draft_is_dirty(draft))
        return draft_is_outdated(draft);
    return draft->value && (draft->value != node->value || !node_has_value(node) ||
                            draft->base_mzxid != node->stat.mzxid || draft->was_read ||
                            !edits_are_none(&draft->edits));
}

static void refresh(const struct request *r, struct handle *handle, struct value *present)
{
    struct inode *inode = handle->inode;
    struct draft *draft = handle->draft;

    if (draft)
        draft_rebase(draft, present);
    bool moves = draft ? draft->is_shown && !draft_is_dirty(draft) : may_move_inode(r, handle);

    if (moves && inode->value != present)
        inode_advance(inode, present);
    if (!draft)
        handle_set_own_value(handle, present);
    handle_charge(handle, 0);
}

static GPtrArray *outdated_handles(const struct request *r)
{
    GPtrArray *handles = g_ptr_array_new();

    for (const GList *of = r->file->inodes.head; of; of = of->next)
        for (const GList *link = ((struct inode *)of->data)->handles.head; link; link = link->next)
            if (is_outdated(link->data) && is_holders(r, link->data))
                g_ptr_array_add(handles, link->data);
    return handles;
}

/* True once none of the file's inodes is taking on another version. */
static bool await_advances(struct request *r)
{
    for (const GList *link = r->file->inodes.head; link; link = link->next) {
        struct inode *inode = link->data;

        if (inode->advance) {
            request_wait(r, inode_advance(inode, inode->value));
            return false;
        }
    }
    return true;
}

bool refresh_holder(struct request *r)
{
    struct node *node = r->file->node;

    if (!await_advances(r))
        return false;
    if (r->has_refreshed || node->removed)
        return true;
    if (r->handle->draft)
        draft_forgive(r->handle->draft);
    g_autoptr(GPtrArray) handles = outdated_handles(r);

    for (unsigned i = 0; i < handles->len; i++) {
        struct draft *draft = ((struct handle *)handles->pdata[i])->draft;

        if (draft && draft_is_publishing(draft)) {
            request_wait(r, &draft->ended);
            return false;
        }
    }
    if (handles->len > 0 && !request_await(r, mirror_fetch(&r->mount->cluster.mirror, node)))
        return false;
    for (unsigned i = 0; i < handles->len; i++)
        refresh(r, handles->pdata[i], node->value);
    r->has_refreshed = true;
    return await_advances(r);
}
