/* open.c: opens files that exist. Shells do not look at what close() returns, so a writer catches
 * up here, where a disconnected host can still fail. Readers are served from the cache. */
#include "fs/mount/calls/steps.h"
#include "fs/mount/inodes/read_ahead.h"

#include <fcntl.h>

/* A file up to this size goes to the kernel with its first open, which spares a READ. */
enum { PAGES_SENT_BYTES_MAX = 16384 };

enum { OPEN_FOR_EXECVE = 0x20 }; /* The kernel's __FMODE_EXEC. */

static int open_flags(const struct request *r)
{
    return (int)r->call.flags;
}

bool open_fits_memory(struct request *r)
{
    if (handles_fit_memory(&r->mount->handles, r->call.caller.uid, 0))
        return true;
    request_reply(r, -ENFILE);
    return false;
}

static struct handle *new_handle(const struct request *r, struct inode *inode, struct draft *draft)
{
    return handle_new(&r->mount->handles, inode, draft, &r->call.caller, open_flags(r));
}

static void reply_opened(struct request *r, struct handle *handle)
{
    struct inode *inode = handle->inode;
    struct reply reply = {.kind = REPLY_OPENED};

    /* A file that is opened again through /dev/fd was found by the path of its first open. */
    if (r->call.kind == CALL_OPEN && file_has_versions(inode->file) &&
        !walk_ends_at(r->walk, inode))
        handle_copy_certainty(handle,
                              handle_of_ancestry(handle->link.prev, r->call.caller.thread, true));
    if (r->call.kind == CALL_CREATE) {
        reply = entry_reply(r, REPLY_CREATED, inode);
    } else if (inode->may_miss_a_drop && file_has_versions(inode->file)) {
        inode_drop_attributes(inode);
        inode->may_miss_a_drop = false;
    }
    if (r->call.kind == CALL_OPEN && handle->reads_pages && !inode->was_read &&
        inode->version.size <= PAGES_SENT_BYTES_MAX) {
        reply.inode = inode->id;
        reply.bytes = value_slice(inode->value, 0, inode->version.size);
    }
    inode->was_read |= handle->reads_pages;
    reply.open.handle = handle->opening.id;
    reply.open.reads_pages = handle->reads_pages;
    reply.open.keeps_pages = !handle->draft || !handle->draft->is_shown;
    /* A reader's too, since any close ends its process's fcntl(2) locks on the file. */
    reply.open.sends_flushes = file_has_versions(inode->file);
    request_send(r, &reply);
}

/* Only the first reader of an inode reads through its pages. A later one can then be given another
 * version, when it takes a lock, without the first losing its own. */
static void reply_reading(struct request *r, struct inode *inode, struct value *version)
{
    struct handle *handle = new_handle(r, inode, NULL);

    handle_set_own_value(handle, version);
    handle->reads_pages = inode->handles.length == 1 && !inode->has_advanced && !handle->own_value;
    if (r->call.kind == CALL_OPEN && r->walk && !r->has_caught_up)
        handle_await_confirmation(handle, &r->walk->route);
    reply_opened(r, handle);
}

/* Whether this is a second walk, whose lookup made the inode for this caller alone. */
static bool is_made_for_retry(const struct request *r)
{
    return r->walk && r->walk->own == r->inode;
}

/* Whether a second walk would find the reader a better inode. A file that is used with locks gives
 * each open its own, so that a grant can bring it up to date. */
static bool suits_reader(const struct request *r)
{
    const struct inode *inode = r->inode;

    return inode_is_present(inode) && !inode->draft && !inode->has_advanced && !r->file->birth &&
           !r->file->node->removed && !(r->file->was_locked && inode->handles.length > 0) &&
           (!r->walk || route_stands(&r->walk->route, &r->mount->cluster.mirror.cache));
}

/* The caller's path leads to this inode and no other. A program that runs, or a descriptor that is
 * opened again, stays with the version of the inode's pages. Through a bind mount of one file that
 * others have open, the caller gets the present version for read(2) and fstat(2) alone. */
static void read_in_place(struct request *r)
{
    struct inode *inode = r->inode;
    struct node *node = r->file->node;
    bool has_version = inode->value && inode->version.mzxid != 0;
    bool is_held_back = has_version && inode->handles.length > 0 && !inode_is_present(inode);
    bool executes = open_flags(r) & OPEN_FOR_EXECVE;

    if (is_held_back && !executes && !request_inspect(r))
        return;
    if (inode->advance) {
        request_wait(r, inode_advance(inode, inode->value));
    } else if ((has_version && (r->pinned || node->removed)) ||
               (is_held_back && (executes || r->inspection->reopens))) {
        reply_reading(r, inode, inode->value);
    } else if (!request_await(r, load_and_read_ahead(r->file))) {
        return;
    } else if (inode->handles.length > 0 || inode_is_present(inode)) {
        reply_reading(r, inode, node->value);
    } else {
        request_pin(r, inode);
        request_wait(r, inode_advance(inode, node->value));
    }
}

static void open_for_reading(struct request *r)
{
    struct inode *inode = r->inode;
    const struct draft *draft = inode->draft;

    if (!request_may_read(r) || !await_late_drafts(r, r->file))
        return;
    if (draft && draft->is_shown && draft_is_dirty(draft) && draft->opener != 0 &&
        draft->opener == request_process(r))
        reply_reading(r, inode, draft->value);
    else if (is_made_for_retry(r) && inode->value)
        reply_reading(r, inode, inode->value);
    else if (path_may_reopen(r) && !suits_reader(r))
        path_retry(r);
    else if (r->file->birth)
        request_reply(r, -ENOENT); /* Nobody else sees a file before it is whole. */
    else
        read_in_place(r);
}

/* `version` is NULL for a writer that needs none, and for a new file. */
static void reply_writing(struct request *r, struct inode *inode, struct value *version,
                          bool empties)
{
    struct draft *draft = draft_join(&r->mount->drafts, inode, version, &r->call.caller);

    draft->quota_directory = r->room.directory;
    draft_note_user(draft, r->call.caller.thread);
    if (empties)
        draft_truncate(draft, 0);
    else if (inode->file->birth && !draft_is_dirty(draft))
        draft_begin_empty(draft);
    struct handle *handle = new_handle(r, inode, draft);

    if (r->file->role == ROLE_BOX) {
        handle->box = r->inode->id;
        handle->box_name = g_strdup(r->call.name);
    }
    inode->is_uncached |= !draft->is_shown;
    reply_opened(r, handle);
}

/* Sets *version to what the writer starts from, which for a new file is nothing. A process that
 * opens its own new file again expects to find what it has written. */
static bool await_version(struct request *r, struct file *file, struct value **version)
{
    struct draft *own = file->birth ? own_draft(r, file) : NULL;

    if (!open_needs_bytes(open_flags(r)))
        return true;
    if (own && own->is_written && !publish(r, own, AUDIENCE_CALLER))
        return false;
    if (r->call.kind == CALL_OPEN && (is_made_for_retry(r) || file->node->removed) &&
        r->inode->value) {
        *version = r->inode->value;
    } else if (!file->birth) {
        if (!request_await(r, mirror_fetch(&r->mount->cluster.mirror, file->node)))
            return false;
        *version = file->node->value;
    }
    return true;
}

/* Whether nobody else can have the inode, so that a second walk would gain nothing. */
static bool is_callers_alone(const struct request *r)
{
    const struct inode *inode = r->inode;

    return walk_ends_at(r->walk, inode) && inode->finder == r->call.caller.thread &&
           inode->pins == 0 && !inode->has_advanced && inode_is_present(inode);
}

static void open_for_writing(struct request *r)
{
    struct draft *shared = r->inode->draft;
    bool empties = open_flags(r) & O_TRUNC;
    struct value *version = NULL;

    if (!request_may_write(r) || !await_late_drafts(r, r->file) || !path_confirm(r))
        return;
    if (file_was_stillborn(r->file) || (path_may_reopen(r) && !is_callers_alone(r)))
        path_retry(r);
    else if (shared && shared->state == DRAFT_FAILED)
        request_reply(r, shared->error);
    else if (shared && draft_is_publishing(shared))
        request_wait(r, &shared->ended);
    else if (room_lets_open(r, r->file) && (!empties || drop_privileges(r, r->file)) &&
             await_version(r, r->file, &version))
        reply_writing(r, r->inode, version, empties);
}

void open_created(struct request *r, struct file *file, bool is_creator)
{
    int flags = open_flags(r);
    /* A creator that may have rivals must not empty their file, unless it asks to. */
    bool empties = flags & O_TRUNC || (is_creator && (flags & O_EXCL || r->file->role == ROLE_BOX));
    struct value *version = NULL;

    if (!is_creator &&
        ((open_writes(flags) && !room_lets_open(r, file)) ||
         (empties && !drop_privileges(r, file)) || !await_version(r, file, &version)))
        return;
    struct inode *inode = inode_new(&r->mount->inodes, file);

    if (r->file->role == ROLE_NODE && file->role == ROLE_NODE)
        replay_overtake_name(&r->mount->replays, r->file, r->call.name, file);
    request_pin(r, inode);
    inode_unref(inode);
    if (open_writes(flags) || file->birth)
        reply_writing(r, inode, version, empties);
    else
        reply_reading(r, inode, version);
}

static void open_status(struct request *r)
{
    if (open_flags(r) & O_TRUNC || (open_flags(r) & O_ACCMODE) == O_WRONLY) {
        request_reply(r, -EACCES);
        return;
    }
    struct handle *handle = new_handle(r, r->inode, NULL);

    status_open(r->mount, handle);
    reply_opened(r, handle);
}

void call_open(struct request *r)
{
    if (!open_fits_memory(r))
        return;
    if (r->file->role == ROLE_STATUS)
        open_status(r);
    else if (!file_has_versions(r->file))
        reply_opened(r, new_handle(r, r->inode, NULL));
    else if (open_writes(open_flags(r)))
        open_for_writing(r);
    else
        open_for_reading(r);
}
