/* transfer.c: read and write. */
#include "fs/mount/calls/steps.h"

#include <fcntl.h>

static void read_final_name(struct request *r)
{
    struct handle *handle = r->handle;

    r->patience = PATIENCE_ENDLESS;
    if (!publish(r, handle->draft, AUDIENCE_CALLER))
        return;
    const char *name = handle->draft->final_name;
    const char *rest = name ? name + handle->name_read : "";
    struct bytes part = bytes_of(rest, MIN(strlen(rest), r->call.size));

    handle->name_read += part.len;
    request_reply_bytes(r, part);
}

/* Appends to a large value come without their bytes until somebody has asked for those. */
static bool await_appends(struct request *r, const struct value *value)
{
    struct node *node = r->file->node;
    bool is_continued = value == node->value && value->rewrite_zxid == node->stat.rewrite_zxid;

    return !is_continued || node->removed ||
           request_await(r, mirror_fetch(&r->mount->cluster.mirror, node));
}

void call_read(struct request *r)
{
    struct handle *handle = r->handle;
    struct draft *draft = handle->draft;
    const struct value *value = handle_value(handle);

    if (handle->status) {
        status_read(r);
    } else if (r->call.fills_pages) { /* The kernel has locked those pages, so this never waits. */
        value = r->inode->value ? r->inode->value : value;
        request_reply_bytes(r, value ? value_slice(value, r->call.offset, r->call.size)
                                     : (struct bytes){0});
    } else if (draft && draft->boxes) {
        read_final_name(r);
    } else if ((draft && draft_is_dirty(draft)) ||
               (request_may_read(r) && await_appends(r, value))) {
        if (draft && !edits_replace(&draft->edits)) {
            draft->was_read |= !holds_lock(r, handle);
            draft->base_mzxid = value->mzxid != 0 ? value->mzxid : draft->base_mzxid;
        }
        request_reply_bytes(r, value_slice(value, r->call.offset, r->call.size));
    }
}

bool quota_allows(struct request *r, const struct file *file, size_t size, size_t new_size)
{
    enum quota_verdict verdict =
        quota_admit(&r->mount->quota, file, size, new_size, r->has_caught_up);

    if (verdict == QUOTA_NEEDS_CATCH_UP)
        return request_catch_up(r);
    if (verdict == QUOTA_REFUSES)
        request_reply(r, -ENOSPC);
    return verdict == QUOTA_ALLOWS;
}

/* What is left of the draft would be a part of what the writer meant, so the old value stays. */
static void spoil_draft(struct request *r, int error)
{
    struct draft *draft = r->handle ? r->handle->draft : r->inode->draft;

    if (!draft || draft->state != DRAFT_OPEN)
        return;
    if (error == -ESTALE || error == -EHOSTDOWN || error == -ETIMEDOUT)
        draft_give_up(draft, error);
    else
        draft_discard(draft, error);
}

static bool may_change(struct request *r, struct draft *draft)
{
    r->failing = spoil_draft;
    r->patience = draft_is_publishing(draft) ? PATIENCE_ENDLESS : PATIENCE_NORMAL;
    if (draft->state == DRAFT_FAILED)
        request_reply(r, draft->error);
    else if (draft_is_publishing(draft))
        request_wait(r, &draft->ended);
    else
        return request_may_edit(r) && drop_privileges(r, r->file);
    return false;
}

/* A writer that has only appended has no bytes to edit yet. Of a removed file, only the size can
 * matter to it. */
static bool await_base(struct request *r, struct draft *draft)
{
    struct node *node = r->file->node;

    if (draft->value)
        return true;
    if (node->removed) {
        struct value *zeroes = value_new((struct bytes){0});

        value_resize(zeroes, node->stat.size);
        draft_rebase(draft, zeroes);
        value_assign(&zeroes, NULL);
    } else if (request_await(r, mirror_fetch(&r->mount->cluster.mirror, node))) {
        draft_rebase(draft, node->value);
    } else {
        return false;
    }
    return true;
}

static bool has_lost_its_file(const struct request *r, const struct draft *draft)
{
    const struct file *file = r->file;

    if (file->birth || file->node->removed)
        return false;
    if (draft->boxes & (BOX_EPHEMERAL | BOX_HELD))
        return !ephemerals_is_maker(&r->mount->ephemerals, draft->inode);
    return draft->was_read && draft->base_mzxid != file->node->stat.mzxid;
}

/* Refuses now, where shells notice, all that could keep a draft of that size from being published.
 */
static bool may_reach(struct request *r, struct draft *draft, size_t size)
{
    size_t had = draft->state == DRAFT_OPEN ? draft->value->bytes.len : 0;

    if (size > COORD_DATA_BYTES_MAX) {
        request_reply(r, -EFBIG);
    } else if (has_lost_its_file(r, draft)) {
        request_reply(r, -ESTALE);
    } else if (size > had && !handles_fit_memory(&r->mount->handles, draft->uid, size - had)) {
        request_reply(r, -EDQUOT);
    } else if (r->file->node->removed || ((size <= had || room_lets_grow(r, draft, size)) &&
                                          quota_allows(r, r->file, had, size))) {
        draft_note_user(draft, r->call.caller.thread);
        return true;
    }
    return false;
}

static void note_change(struct request *r, struct draft *draft)
{
    handle_charge(r->handle ? r->handle : r->inode->handles.head->data, 0);
    if (r->handle && holds_lock(r, r->handle))
        draft_publish_at_pause(draft);
}

bool truncate_draft(struct request *r, struct draft *draft, size_t size)
{
    if (!may_change(r, draft) || (size > 0 && !await_base(r, draft)) || !may_reach(r, draft, size))
        return false;
    draft_truncate(draft, size);
    note_change(r, draft);
    return true;
}

static void reply_written(struct request *r)
{
    request_send(r, &(struct reply){REPLY_WRITTEN, .number = r->call.data.len});
}

static bool edit(struct request *r, struct draft *draft, bool appends)
{
    if (!await_base(r, draft))
        return false;
    size_t len = draft->value->bytes.len;
    /* Reading a box's name back moves the offset, but is no seek. */
    size_t offset = appends ? len : r->call.offset - MIN(r->call.offset, r->handle->name_read);

    if (!may_reach(r, draft, MAX(offset + r->call.data.len, len)))
        return false;
    draft_write(draft, offset, r->call.data);
    note_change(r, draft);
    return true;
}

static bool is_of_callers_command(const struct request *r, const struct draft *draft)
{
    return host_descends_from(request_host(r), r->call.caller.thread, draft->opener);
}

static bool is_callers_rewrite(const struct request *r, const struct draft *draft)
{
    return draft->state == DRAFT_OPEN && edits_replace(&draft->edits) &&
           is_of_callers_command(r, draft);
}

/* In `{ echo a; echo b >>f; } >f` the rewrite is published last, and must not undo the append. */
static void add_to_rewrites(const struct request *r)
{
    for (struct draft *draft = NULL; (draft = draft_next_dirty(r->file, draft));) {
        size_t len = draft->value->bytes.len;

        if (draft->is_written && len + r->call.data.len <= COORD_DATA_BYTES_MAX &&
            is_callers_rewrite(r, draft)) {
            draft_write(draft, len, r->call.data);
            handle_charge(draft->inode->handles.head->data, 0);
        }
    }
}

/* Whoever appends and reads goes on with the file as it now is. */
static void finish_append(struct request *r)
{
    struct draft *draft = r->handle->draft;
    struct node *node = r->file->node;

    if (draft->state == DRAFT_CLEAN && draft->value && node_has_value(node) && !r->inode->advance) {
        bool has_advanced = draft->value != node->value;

        draft_rebase(draft, node->value);
        if (has_advanced && draft->is_shown)
            inode_advance(r->inode, node->value);
    }
    follow_own_append(r);
    add_to_rewrites(r);
    reply_written(r);
}

static void publish_append(struct request *r)
{
    if (!publish(r, r->handle->draft, AUDIENCE_CALLER))
        return;
    replay_overtake_event(&r->mount->replays, r->inode, REPLAY_MODIFY);
    finish_append(r);
}

static void on_appended(struct request *r, const struct coord_result *result)
{
    bool was_overtaken = result->error == -COORD_ECHANGED && !r->handle->draft->boxes;

    if (was_overtaken || (result->error == -ENOENT && r->file->node->removed)) {
        r->step(r);
    } else if (result->error != 0) {
        request_reply(r, result->error);
    } else {
        if (result->ops[0].stat.rewrite_zxid == result->zxid)
            drafts_drop_bare(r->file);
        if (!r->handle->draft->boxes)
            replay_overtake_event(&r->mount->replays, r->inode, REPLAY_WRITE);
        finish_append(r);
    }
}

static bool has_been_emptied_for_caller(const struct request *r)
{
    for (struct draft *draft = NULL; (draft = draft_next_dirty(r->file, draft));)
        if (draft_is_bare(draft) && is_of_callers_command(r, draft))
            return true;
    return false;
}

/* An append goes after what its own command has edited in place, so that is published first. */
static bool publish_callers_edits(struct request *r, const struct draft *own)
{
    for (struct draft *draft = NULL; (draft = draft_next_dirty(r->file, draft));) {
        if (draft == own || edits_replace(&draft->edits) || edits_are_none(&draft->edits) ||
            draft->is_appended || !is_of_callers_command(r, draft))
            continue;
        draft_publish(draft, AUDIENCE_CALLER);
        if (draft_is_publishing(draft)) {
            request_wait(r, &draft->ended);
            return false;
        }
    }
    return true;
}

/* As on a disk, an append comes after its own command's truncating open, which has yet to write.
 * Of several at once, only the first may empty the file. */
static void append(struct request *r, struct draft *draft)
{
    bool is_ephemeral = draft->boxes & (BOX_EPHEMERAL | BOX_HELD);
    bool empties = !draft->boxes && has_been_emptied_for_caller(r);
    struct coord_op op = {
        .kind = COORD_OP_SET,
        .flags = (empties ? COORD_IF_MZXID : COORD_APPEND) | (is_ephemeral ? COORD_IF_OWNED : 0U),
        .at = r->file->node->stat.id,
        .data = r->call.data,
        .mzxid = r->file->node->stat.mzxid,
    };
    struct coord_txn txn = request_txn(r, &op);
    bool is_first_change = draft->state == DRAFT_OPEN && edits_are_none(&draft->edits);

    if (!request_may_write(r) || !publish_callers_edits(r, draft))
        return;
    if (draft->state == DRAFT_CLEAN && !r->file->node->removed) {
        /* A large append comes back without its bytes, and a removal would leave none to fetch. */
        if (draft->value && draft->value->bytes.len + op.data.len > COORD_INLINE_DATA_BYTES_MAX)
            mirror_follow(&r->mount->cluster.mirror, r->file->node);
        request_commit(r, &txn, on_appended);
    } else if (edit(r, draft, true)) {
        draft->is_appended = is_first_change;
        r->failing = NULL;
        request_run(r, publish_append);
    }
}

static void publish_write(struct request *r)
{
    if (publish(r, r->handle->draft, AUDIENCE_CALLER))
        reply_written(r);
}

/* With direct I/O the kernel sends no FSYNC for O_SYNC or O_DSYNC. */
static void finish_edit(struct request *r)
{
    r->failing = NULL;
    r->patience = PATIENCE_ENDLESS;
    request_run(r, r->call.flags & O_DSYNC ? publish_write : reply_written);
}

/* Whether an append is a part of a rewrite that is not whole yet. make(1) sets O_APPEND on the
 * descriptor that it was given, and `>>/dev/stdout` opens its command's draft a second time. */
static bool joins_rewrite(const struct request *r, const struct draft *draft)
{
    if (!(r->handle->flags & O_APPEND))
        return draft->state == DRAFT_OPEN && edits_replace(&draft->edits);
    return draft->writers > 1 && is_callers_rewrite(r, draft);
}

void call_write(struct request *r)
{
    struct draft *draft = r->handle->draft;
    bool appends = r->call.flags & O_APPEND;

    if (!draft)
        request_reply(r, -EPERM);
    else if (sqlite_turns_on_wal(r->call.offset, r->call.data) && holds_lock(r, r->handle))
        request_reply(r, -EOPNOTSUPP);
    else if (!may_change(r, draft))
        return;
    else if (appends && !joins_rewrite(r, draft))
        append(r, draft);
    else if (edit(r, draft, appends))
        finish_edit(r);
}
