/* transfer.c: read and write. */
#include "fs/mount/calls/calls.h"
#include "fs/mount/files/ephemerals.h"
#include "fs/mount/files/publish.h"
#include "fs/mount/files/quota.h"
#include "fs/mount/replay/replay.h"

static void read_final_name(struct request *r)
{
    struct handle *handle = r->handle;

    if (!publish(r, handle))
        return;
    const char *rest = r->inode->final_name ? r->inode->final_name + handle->name_read : "";
    struct bytes part = bytes_of(rest, MIN(strlen(rest), r->size));
    handle->name_read += part.len;
    request_reply_bytes(r, part);
}

void call_read(struct request *r)
{
    struct handle *handle = r->handle;
    bool fills_pages = r->file.lock_owner == 0; /* The kernel names the caller only for read(2). */
    struct bytes bytes;

    if (handle->status) {
        status_read(r);
        return;
    }
    if (!request_may_read(r))
        return;
    if (r->inode->boxes && !fills_pages) {
        read_final_name(r);
        return;
    }
    if (fills_pages && !handle->draft.dirty && !handle->shares_draft && !r->inode->birth &&
        !r->inode->node->removed) {
        if (paging_read(r, &bytes))
            request_reply_bytes(r, bytes);
        return;
    }
    if (!fills_pages)
        paging_unhold(r->inode, &handle->hold);
    if (r->offset == 0 && handle->has_read && !fills_pages)
        handle_refresh(handle);
    if (!handle_await_value(r))
        return;
    handle->has_read = true;
    handle->seen_mzxid = handle->value->mzxid;
    request_reply_bytes(r, value_slice(handle->value, r->offset, r->size));
}

/* What is left of the draft would be a part of what the writer meant, so the old value stays. */
static void spoil_draft(struct request *r, int error)
{
    struct handle *handle = r->handle;

    if (!handle->draft.dirty || handle->draft.call)
        return;
    if (error == -EFBIG || error == -ENOSPC || handle->value->bytes.len == 0)
        draft_discard(handle, error);
    else
        publish_give_up(handle, error);
}

static bool is_edit_of_old_version(const struct handle *handle)
{
    const struct inode *inode = handle->inode;
    const struct draft *draft = &handle->draft;

    if (inode->birth || inode->node->removed || inode->boxes & (BOX_EPHEMERAL | BOX_HELD))
        return ephemerals_is_superseded(inode) && !inode->node->removed;
    if (draft->dirty)
        return !draft->replaces && draft->base_mzxid != inode->node->stat.mzxid;
    return handle->seen_mzxid != inode->node->stat.mzxid;
}

static bool may_change(struct request *r)
{
    if (r->handle->error != 0)
        request_reply(r, r->handle->error);
    else if (r->handle->draft.call)
        request_wait(r);
    else
        return true;
    return false;
}

/* Makes r->handle->value a draft that may grow to `size` bytes. */
static bool begin_edit(struct request *r, size_t size, bool replaces)
{
    if (size > COORD_DATA_BYTES_MAX) {
        request_reply(r, -EFBIG);
        return false;
    }
    if (!replaces && is_edit_of_old_version(r->handle)) {
        request_reply(r, -ESTALE);
        return false;
    }
    if (!quota_allows(r, r->inode, size))
        return false;
    draft_begin(r->handle, replaces);
    return true;
}

bool draft_truncate(struct request *r, size_t size)
{
    bool replaces = size == 0 && !r->handle->has_read; /* What follows a read depends on it. */

    if (!may_change(r) || (!replaces && !handle_await_value(r)) || !begin_edit(r, size, replaces))
        return false;
    value_resize(r->handle->value, size);
    return true;
}

static void reply_written(struct request *r)
{
    if (!paging_may_write(r))
        return;
    paging_override(r, r->inode, OVERRIDE_AT_LEAST, r->offset + r->data.len);
    fuse_reply_write(r->fuse, r->data.len);
    request_end(r);
}

static bool edit(struct request *r, bool append)
{
    struct handle *handle = r->handle;

    if (!handle_await_value(r))
        return false;
    /* Reading a box's name back moves the offset, but is no seek. */
    size_t offset =
        append ? handle->value->bytes.len : r->offset - MIN(r->offset, handle->name_read);
    size_t size = MAX(offset + r->data.len, handle->value->bytes.len);
    if (!begin_edit(r, size, false))
        return false;
    value_resize(handle->value, size);
    memcpy(handle->value->bytes.at + offset, r->data.at, r->data.len);
    handle->written_to = r->offset + r->data.len;
    draft_add_writer(handle, r->caller.pid);
    return true;
}

static void publish_append(struct request *r)
{
    if (!publish(r, r->handle))
        return;
    replay_overtake_event(r->inode, REPLAY_MODIFY);
    request_run(r, reply_written);
}

static void on_appended(struct request *r, const struct coord_result *result)
{
    if (result->error == -ENOENT && r->inode->node->removed) {
        r->step(r);
    } else if (result->error != 0) {
        request_reply(r, result->error);
    } else {
        if (handle_has_own_view(r->handle))
            handle_refresh(r->handle);
        r->handle->seen_mzxid = result->zxid;
        replay_overtake_event(r->inode, REPLAY_WRITE);
        request_run(r, reply_written);
    }
}

static void append(struct request *r)
{
    struct inode *inode = r->inode;
    struct coord_op op = {
        .kind = COORD_OP_SET,
        .flags = COORD_APPEND | (inode->node->stat.owner && inode->boxes ? COORD_IF_OWNED : 0U),
        .at = inode->node->stat.id,
        .data = buffer_bytes(&r->data),
    };

    if (r->handle->draft.dirty || inode->node->removed) {
        if (edit(r, true)) {
            r->failing = NULL;
            request_run(r, publish_append);
        }
    } else if (publish_birth(r, inode) && publish_truncations(r, inode) &&
               quota_allows(r, inode, inode->node->stat.size + r->data.len)) {
        quota_note_growth(inode, inode->node->stat.size + r->data.len);
        request_commit(r, &op, on_appended);
    }
}

void call_write(struct request *r)
{
    if (r->handle->status) {
        request_reply(r, -EPERM);
        return;
    }
    r->failing = spoil_draft;
    if (!may_change(r) || !request_may_write(r) || !drop_privileges(r))
        return;
    if (r->file.flags & O_APPEND)
        append(r);
    else if (edit(r, false))
        request_run(r, reply_written);
}
