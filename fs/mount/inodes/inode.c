#include "fs/mount/inodes/inode.h"

#include "fs/mount/inodes/notes.h"
#include "fs/mount/inodes/past.h"

/* stdio sizes its buffers by BLOCK_BYTES, and each buffer of a writer is a round trip. */
enum { BLOCK_BYTES = 16384, SECTOR_BYTES = 512, NS_PER_S = 1000000000 };

/* An inode's move to another version, while the kernel drops its pages. */
struct advance {
    struct job job;
    struct inode *inode; /* Referenced and pinned. */
    struct version version;
    struct waitlist ended;
};

void inodes_init(struct inodes *table)
{
    *table = (struct inodes){.by_id = g_hash_table_new(g_int64_hash, g_int64_equal)};
}

void inodes_destroy(struct inodes *table)
{
    INVARIANT(g_hash_table_size(table->by_id) == 0);
    g_hash_table_unref(table->by_id);
}

struct inode *inode_find(const struct inodes *table, uint64_t id)
{
    return g_hash_table_lookup(table->by_id, &id);
}

static struct version present_version(const struct file *file)
{
    const struct coord_stat *stat = &file->node->stat;

    return (struct version){stat->mzxid, stat->rewrite_zxid, stat->size, stat->mtime_ns};
}

static struct version version_of(const struct value *value)
{
    return (struct version){value->mzxid, value->rewrite_zxid, value->bytes.len, value->mtime_ns};
}

static void join_file(struct inode *inode, struct file *file)
{
    inode->file = file_ref(file);
    g_queue_push_tail_link(&file->inodes, &inode->link);
}

static void leave_file(struct inode *inode)
{
    struct file *file = inode->file;

    inode_retire(inode);
    if (file->last_found == inode)
        file->last_found = NULL;
    g_queue_unlink(&file->inodes, &inode->link);
    file_unref(file);
}

struct inode *inode_new(struct inodes *table, struct file *file)
{
    const struct coord_stat *stat = &file->node->stat;
    struct inode *inode = g_new(struct inode, 1);

    *inode = (struct inode){
        .table = table,
        .id = ++table->last_id,
        .link.data = inode,
        .refs = 1,
        .mode = stat->mode,
        .uid = stat->uid,
        .gid = stat->gid,
        .version = present_version(file),
    };
    join_file(inode, file);
    g_hash_table_insert(table->by_id, &inode->id, inode);
    return inode;
}

bool inode_is_present(const struct inode *inode)
{
    const struct coord_stat *stat = &inode->file->node->stat;

    return !file_has_versions(inode->file) ||
           (inode->version.mzxid == stat->mzxid && inode->version.size == stat->size);
}

bool inode_is_behind_appends(const struct inode *inode)
{
    const struct coord_stat *stat = &inode->file->node->stat;

    return file_has_versions(inode->file) && inode->version.mzxid != 0 &&
           inode->version.rewrite_zxid == stat->rewrite_zxid && inode->version.size < stat->size;
}

/* A directory must keep its one inode, since the kernel's entries for its children hang on it. */
static bool may_be_shared(const struct inode *inode)
{
    const struct coord_stat *stat = &inode->file->node->stat;

    return !file_has_versions(inode->file) ||
           (inode_is_present(inode) && inode->mode == stat->mode && inode->uid == stat->uid &&
            inode->gid == stat->gid);
}

struct inode *inode_ref_common(struct inodes *table, struct file *file)
{
    if (file->common && may_be_shared(file->common))
        return inode_ref(file->common);
    return file->common = inode_new(table, file);
}

void inode_retire(struct inode *inode)
{
    if (inode->file->common == inode)
        inode->file->common = NULL;
}

struct inode *inode_ref(struct inode *inode)
{
    if (inode)
        inode->refs++;
    return inode;
}

void inode_unref(struct inode *inode)
{
    if (!inode)
        return;
    INVARIANT(inode->refs > 0);
    if (--inode->refs > 0 || inode->lookups > 0)
        return;
    INVARIANT(inode->pins == 0 && !inode->value && !inode->draft && inode->handles.length == 0);
    g_hash_table_remove(inode->table->by_id, &inode->id);
    leave_file(inode);
    g_free(inode);
}

void inode_assign(struct inode **slot, struct inode *owned)
{
    inode_unref(*slot);
    *slot = owned;
}

void inode_note_found(struct inode *inode, pid_t thread)
{
    inode->lookups++;
    note_inode(inode);
    inode->finder = inode->finder == 0 || inode->finder == thread ? thread : SEVERAL_THREADS;
    inode->file->last_found = inode;
}

void inode_forget(struct inode *inode, uint64_t lookups)
{
    INVARIANT(inode->lookups >= lookups);
    inode_ref(inode)->lookups -= lookups;
    note_inode(inode);
    inode_unref(inode);
}

void inode_pin(struct inode *inode)
{
    const struct node *node = inode->file->node;

    inode->size_at_crash = 0;
    if (inode->pins++ == 0)
        note_inode(inode);
    if (!inode->value && inode_is_present(inode) && node_has_value(node))
        value_assign(&inode->value, node->value);
}

void inode_unpin(struct inode *inode)
{
    INVARIANT(inode->pins > 0);
    if (--inode->pins == 0)
        value_assign(&inode->value, NULL);
    note_inode(inode);
}

void inode_show(struct inode *inode, struct value *value)
{
    INVARIANT(inode->pins > 0 && inode->file->common != inode);
    value_assign(&inode->value, value);
    inode->version = version_of(value);
    if (inode->advance)
        inode->advance->version = inode->version;
}

void inode_follow(struct inode *inode)
{
    inode->version = present_version(inode->file);
}

static void on_pages_dropped(struct job *job)
{
    struct advance *advance = CONTAINER_OF(job, struct advance, job);
    struct inode *inode = advance->inode;

    inode->version = advance->version;
    inode->advance = NULL;
    inode->advances++;
    waitlist_wake(&advance->ended);
    g_free(advance);
    inode_unpin(inode);
    inode_unref(inode);
}

/* The pages must go before the kernel hears of the new size. If it grew first, readers would get
 * the zeroes that end the last page. If it shrank first, it would zero pages that wait in pipes. */
struct waitlist *inode_advance(struct inode *inode, struct value *value)
{
    struct host *host = inode->file->cluster->host;
    size_t size = value->bytes.len;

    if (inode->advance)
        return &inode->advance->ended;
    inode_retire(inode);
    inode->pins++;
    inode->has_advanced = true;
    value_assign(&inode->value, value);
    inode->advance = g_new(struct advance, 1);
    *inode->advance = (struct advance){
        .job.done = on_pages_dropped, .inode = inode_ref(inode), .version = version_of(value)};
    host->drop_pages(host, inode->id, size, size > 0 ? value->bytes.at[size - 1] : 0,
                     &inode->advance->job);
    return &inode->advance->ended;
}

void inode_rebind(struct inode *inode, struct file *file)
{
    leave_file(inode);
    join_file(inode, file);
    note_inode(inode);
    inode_drop_attributes(inode);
}

/* The kernel raises DELETE_SELF when an inode without links falls out of use, which must not come
 * before the removal's other events. A program that has the file open must learn of it at once. */
static nlink_t link_count(const struct inode *inode)
{
    const struct file *file = inode->file;

    if (file->node->removed && (file->untold_removals == 0 || inode->handles.length > 0))
        return 0;
    if (!S_ISDIR(file_mode(file)) || file->past)
        return 1;
    return 2 + (file->role == ROLE_NODE ? file->node->stat.subdirectories : 0);
}

static size_t size_of(const struct inode *inode)
{
    const struct file *file = inode->file;

    if (file_has_versions(file))
        return MAX(inode->version.size, inode->size_at_crash);
    return file->role == ROLE_NODE ? file->node->stat.size : 0;
}

static uint64_t number_of(const struct file *file)
{
    if (!file->past)
        return file_number(file->node, file->role, file->boxes);
    return past_number(file->past->zxid, file->past->path,
                       file->role == ROLE_DATA ? COORD_NAME_DATA : "", &file->node->stat);
}

struct stat inode_stat(const struct inode *inode)
{
    const struct file *file = inode->file;
    const struct coord_stat *stat = &file->node->stat;
    bool is_unpublished = inode->value && inode->version.mzxid == 0;
    size_t size = size_of(inode);

    return (struct stat){
        .st_ino = number_of(file),
        .st_mode = file_mode(file),
        .st_nlink = link_count(inode),
        .st_uid = stat->uid,
        .st_gid = stat->gid,
        .st_size = (off_t)size,
        .st_blksize = BLOCK_BYTES,
        .st_blocks = (blkcnt_t)howmany(size, SECTOR_BYTES),
        .st_atim = timespec_of(stat->atime_ns),
        .st_mtim = timespec_of(
            inode_is_present(inode) && !is_unpublished ? stat->mtime_ns : inode->version.mtime_ns),
        .st_ctim = timespec_of(stat->ctime_ns),
    };
}

void inode_drop_attributes(struct inode *inode)
{
    struct host *host = inode->file->cluster->host;

    inode->may_miss_a_drop = true;
    if (inode->lookups > 0)
        host->drop_attributes(host, inode->id);
}

void inodes_changed(const struct node *node)
{
    for (const struct file *file = node->files; file; file = file->next) {
        /* If the owner changes and then changes back, the kernel's inode may keep the owner in
         * between. So no later lookup may find that inode. */
        if (file->common && !may_be_shared(file->common))
            inode_retire(file->common);
        for (const GList *link = file->inodes.head; link; link = link->next)
            inode_drop_attributes(link->data);
    }
}

struct timespec timespec_of(int64_t ns)
{
    int64_t fraction = (ns % NS_PER_S + NS_PER_S) % NS_PER_S;

    return (struct timespec){ns / NS_PER_S - (ns % NS_PER_S < 0), fraction};
}

int64_t timespec_ns(struct timespec time)
{
    return CLAMP(time.tv_sec, INT64_MIN / NS_PER_S + 1, INT64_MAX / NS_PER_S - 1) * NS_PER_S +
           time.tv_nsec;
}
