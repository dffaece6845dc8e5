#include "fs/mount/files/publish.h"
#include "fs/mount/caller.h"
#include "fs/mount/files/birth.h"
#include "fs/mount/files/ephemerals.h"
#include "fs/mount/files/quota.h"
#include "fs/mount/files/unsent.h"

/* Not for ever: the author may be a shell that is waiting for the caller. */
enum { AUTHOR_WAIT_MS = 2000 };

static void end_publication(struct handle *handle)
{
    struct inode *inode = handle->inode;

    handle->draft.call = NULL;
    inode->publisher = NULL;
    inode->own_writes -= !handle->draft.late;
    g_queue_unlink(&inode->mount->publishing, &handle->publishing_link);
    inode->mount->recheck = true;
}

void publish_give_up(struct handle *handle, int error)
{
    if (handle->draft.call) {
        coord_session_abandon(handle->inode->mount->session, handle->draft.call);
        end_publication(handle);
    }
    if (handle->draft.dirty) {
        unsent_keep(handle, error);
        draft_discard(handle, error);
    }
}

/* The draft becomes the cache's own value, so that those who read it go on into appends. */
static void adopt(struct handle *handle, const struct coord_stat *stat)
{
    struct node *node = handle->inode->node;

    if (stat->size != handle->value->bytes.len) {
        value_assign(&handle->value, NULL); /* It was appended to a rival's file. */
        return;
    }
    value_stamp(handle->value, stat);
    handle->seen_mzxid = stat->mzxid;
    if (node->stat.mzxid == stat->mzxid)
        value_assign(&node->value, handle->value);
}

/* On a disk their truncation would have come before this write, so it must not come after. */
static void drop_bare_drafts(const struct handle *newer)
{
    for (const GList *link = newer->inode->handles.head; link->data != newer; link = link->next)
        if (draft_is_bare(link->data))
            draft_discard(link->data, 0);
}

static void on_published(void *context, const struct coord_result *result)
{
    struct handle *handle = context;
    struct inode *inode = handle->inode;

    end_publication(handle);
    if (result->error == 0) {
        if (inode->birth)
            birth_complete(inode, handle->value, &result->ops[0]);
        if (handle->draft.replaces)
            drop_bare_drafts(handle);
        adopt(handle, &result->ops[0].stat);
        draft_end(handle);
    } else if (result->error != -COORD_EEXPIRED &&
               (result->error != -ENOENT || inode->birth || !inode->node->removed)) {
        publish_give_up(handle, result->error);
    } /* Otherwise publish() decides again. */
}

static void submit(struct handle *handle)
{
    struct inode *inode = handle->inode;
    struct mount *m = inode->mount;
    struct draft *draft = &handle->draft;
    struct coord_op op = {
        .kind = COORD_OP_SET,
        .flags = draft->times.flags,
        .at = inode->node->stat.id,
        .data = buffer_bytes(&handle->value->bytes),
        .atime_ns = draft->times.atime_ns,
        .mtime_ns = draft->times.mtime_ns,
        .mzxid = draft->base_mzxid,
    };
    struct coord_txn txn = {.op_count = 1, .ops = &op};

    if (inode->birth)
        birth_describe(handle, &op, &txn.caller);
    else if (inode->boxes & (BOX_EPHEMERAL | BOX_HELD))
        op.flags |= COORD_IF_OWNED;
    else if (!draft->replaces)
        op.flags |= COORD_IF_MZXID;
    quota_note_growth(inode, op.data.len);
    draft->call = coord_session_submit(m->session, &txn, on_published, handle);
    inode->publisher = handle;
    inode->own_writes += !draft->late;
    g_queue_push_tail_link(&m->publishing, &handle->publishing_link);
}

/* Returns why the draft can never be published, or 0. */
static int obstacle(const struct handle *handle)
{
    const struct inode *inode = handle->inode;

    if (inode->unlinked_here)
        return 0;
    if (handle->draft.lock_losses != inode->mount->lock_losses)
        return -ENOLCK;
    if (inode->node->removed && (inode->boxes || (handle->dir && handle->dir->removed)))
        return -ENOENT;
    return ephemerals_is_superseded(inode) ? -ESTALE : 0;
}

bool publish(struct request *r, struct handle *handle)
{
    struct inode *inode = handle->inode;
    bool busy =
        inode->publisher || ephemerals_is_restoring(inode) || guard_is_stopping(r->mount->guard);

    if (handle->draft.dirty && !busy) {
        int error = obstacle(handle);

        if (error != 0)
            publish_give_up(handle, error);
        else if (inode->node->removed)
            draft_end(handle); /* As on a disk: nobody else can open it again. */
        else
            submit(handle);
    }
    if (handle->draft.dirty) {
        r->applied |= handle->draft.call != NULL;
        request_wait(r);
        return false;
    }
    int error = handle->error;
    if (error != 0)
        request_reply(r, error);
    return error == 0;
}

bool publish_birth(struct request *r, struct inode *inode)
{
    struct handle *author = inode->birth ? handle_oldest_drafting(inode) : NULL;
    int64_t until_ms = r->began_ms + AUTHOR_WAIT_MS;

    if (author && author != r->handle && author->draft.written &&
        !caller_same_process(r->caller.pid, author->opener) && clock_now_ms() < until_ms) {
        request_wait_until(r, until_ms);
        return false;
    }
    return !author || publish(r, author);
}

bool publish_truncations(struct request *r, struct inode *inode)
{
    for (const GList *link = inode->handles.head; link; link = link->next)
        if (draft_is_bare(link->data) && !publish(r, link->data))
            return false;
    return true;
}

bool publish_await_late(struct request *r, const struct inode *inode)
{
    bool late = inode->publisher && inode->publisher->draft.late;

    if (late)
        request_wait(r);
    return !late;
}

bool publish_is_dropping(const struct mount *m, const struct node *dir, const char *name)
{
    for (const GList *link = m->publishing.head; link; link = link->next) {
        const struct inode *inode = ((struct handle *)link->data)->inode;

        if (inode->boxes && inode->birth && inode->birth->dir->node == dir &&
            strcmp(inode->birth->name, name) == 0)
            return true;
    }
    return false;
}
