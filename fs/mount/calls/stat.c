/* stat.c: stat and statfs. The kernel also asks for attributes before it reads from its pages, if
 * we have dropped them, and that is when an inode takes on what has been appended to it. */
#include "fs/mount/calls/climb.h"
#include "fs/mount/calls/steps.h"

#include <fcntl.h>

enum { STATFS_BLOCK_BYTES = 4096, STATFS_NODE_BYTES = 256 };

bool attributes_are_cacheable(const struct request *r, const struct inode *inode)
{
    const struct file *file = inode->file;

    /* Each walk through a directory must then ask about it, so that it can give_way(). */
    if (S_ISDIR(file_mode(file)) && player_moves_directory(&r->mount->player))
        return false;
    return !r->mount->options.fresh_reads && !file->node->removed &&
           (!file_has_versions(file) || (!inode->is_uncached && !inode->draft && !file->birth &&
                                         !inode->advance && inode_is_present(inode)));
}

static bool can_be_read(const struct inode *inode)
{
    for (const GList *link = inode->handles.head; link; link = link->next)
        if ((((struct handle *)link->data)->flags & O_ACCMODE) != O_WRONLY)
            return true;
    return false;
}

void follow_own_append(const struct request *r)
{
    struct inode *inode = r->inode;
    const struct node *node = r->file->node;
    bool has_bytes = inode->value == node->value && node_has_value(node);

    if (inode->draft->is_shown && !draft_is_dirty(inode->draft) && !inode->advance &&
        inode_is_behind_appends(inode) &&
        inode->version.size + r->call.data.len == node->stat.size &&
        (has_bytes || !can_be_read(inode)))
        inode_follow(inode);
}

/* Sets *next to the value that the inode should move on to, if there is one. */
static bool find_next_value(struct request *r, struct value **next)
{
    const struct inode *inode = r->inode;
    struct node *node = r->file->node;
    /* Nobody has the inode open or is about to, so it is a bind mount's, or a lookup has just
     * missed. */
    bool is_idle = inode->pins == 0 && !inode_is_present(inode);
    bool is_behind = inode->value && inode_is_behind_appends(inode);

    if (r->handle && !r->handle->draft && handle_has_diverged(r->handle) &&
        may_move_inode(r, r->handle)) {
        *next = r->handle->own_value;
        return true;
    }
    if ((is_idle || is_behind) && !node->removed && !r->file->birth) {
        if (!request_await(r, mirror_fetch(&r->mount->cluster.mirror, node)))
            return false;
        if (!inode->draft)
            *next = node->value;
    }
    if (!*next && inode->value && inode->value->bytes.len > inode->version.size)
        *next = inode->value;
    return true;
}

/* True once the inode has taken on what it should, as of some moment since the call came. */
static bool advance(struct request *r)
{
    struct inode *inode = r->inode;
    struct value *next = NULL;

    if (inode->draft && !draft_is_dirty(inode->draft) && !can_be_read(inode) &&
        !r->file->node->removed) {
        inode_follow(inode);
        return true;
    }
    if (r->advances_due == 0)
        r->advances_due = inode->advances + (inode->advance ? 2 : 1);
    if (inode->advances >= r->advances_due)
        return true;
    if (inode->advance)
        next = inode->value;
    else if (!find_next_value(r, &next))
        return false;
    if (next)
        request_wait(r, inode_advance(inode, next));
    return !next;
}

/* The newest of the caller's open files on the inode, if that reads another version. */
static const struct handle *diverged_handle(const struct request *r)
{
    struct host *host = request_host(r);
    pid_t process = r->inode->is_uncached ? request_process(r) : 0;

    for (const GList *link = process ? r->inode->handles.tail : NULL; link; link = link->prev) {
        const struct handle *handle = link->data;

        if (host->process_of(host, handle->opening.thread) == process)
            return handle_has_diverged(handle) ? handle : NULL;
    }
    return NULL;
}

/* Whether the kernel would give a reader another version's bytes, or seek to another's end. */
static bool would_mislead(const struct handle *handle)
{
    return handle && !handle->draft && handle_has_diverged(handle) &&
           (handle->reads_pages || handle->own_value->bytes.len != handle->inode->version.size);
}

void call_getattr(struct request *r)
{
    if (!give_way(r))
        return;
    climb_note_start(r);
    /* The way to @status must stay open while the mount is disconnected. */
    if (r->file->role != ROLE_STATUS && !S_ISDIR(file_mode(r->file)) && !r->inode->draft &&
        !request_may_read(r))
        return;
    if (file_has_versions(r->file) && !advance(r))
        return;
    if (would_mislead(r->handle)) {
        request_reply(r, -ESTALE);
        return;
    }
    struct reply reply = {REPLY_ATTRIBUTES, .attributes = inode_stat(r->inode),
                          .is_cacheable = attributes_are_cacheable(r, r->inode)};
    const struct handle *diverged = r->handle ? NULL : diverged_handle(r);

    /* After a drop the kernel passes this reply to the caller, and keeps none of it. */
    if (diverged) {
        inode_drop_attributes(r->inode);
        reply.attributes.st_size = (off_t)handle_value(diverged)->bytes.len;
        reply.attributes.st_mtim = timespec_of(handle_value(diverged)->mtime_ns);
    }
    request_send(r, &reply);
}

/* Without a connection the tree's figures have to do, since df must not hang or fail. */
static bool may_ask_for_quota(const struct request *r)
{
    const struct cluster *c = &r->mount->cluster;

    return cluster_status(c)->directory_quotas > 0 && cluster_status(c)->state == COORD_CONNECTED &&
           !cluster_is_disconnected(c) && r->file->role != ROLE_STATUS && !r->file->birth &&
           !r->file->past && !r->file->node->removed &&
           (r->file->node != c->mirror.cache.root || !c->mirror.lacks_root);
}

void call_statfs(struct request *r)
{
    if (may_ask_for_quota(r) && !await_room(r, r->file->node->stat.id))
        return;
    const struct coord_status *status = cluster_status(&r->mount->cluster);
    const struct room *room = &r->room;
    uint64_t free_bytes = status->quota_bytes - MIN(status->used_bytes, status->quota_bytes);
    uint64_t all_bytes = room->quota_bytes ? room->quota_bytes : status->quota_bytes;

    if (room->quota_bytes)
        free_bytes = MIN(free_bytes, all_bytes - MIN(room->used_bytes, all_bytes));
    struct statvfs usage = {
        .f_bsize = STATFS_BLOCK_BYTES,
        .f_frsize = STATFS_BLOCK_BYTES,
        .f_blocks = all_bytes / STATFS_BLOCK_BYTES,
        .f_bfree = free_bytes / STATFS_BLOCK_BYTES,
        .f_bavail = free_bytes / STATFS_BLOCK_BYTES,
        .f_files = status->nodes + free_bytes / STATFS_NODE_BYTES,
        .f_ffree = free_bytes / STATFS_NODE_BYTES,
        .f_namemax = COORD_NAME_BYTES_MAX,
    };

    request_send(r, &(struct reply){REPLY_STATFS, .usage = &usage});
}
