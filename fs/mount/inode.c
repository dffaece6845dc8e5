#include "fs/mount/inode.h"

/* stdio sizes its buffers by this, and each buffer is a round trip. */
enum { BLOCK_BYTES = 16384, SECTOR_BYTES = 512, NS_PER_S = 1000000000 };

static void link_to(struct inode *inode, struct node *node)
{
    inode->node = node_hold(node);
    inode->next = node->inodes;
    node->inodes = inode;
}

static void unlink_from_node(struct inode *inode)
{
    struct inode **link = &inode->node->inodes;

    while (*link != inode)
        link = &(*link)->next;
    *link = inode->next;
    cache_release(&inode->mount->mirror.cache, inode->node);
}

static struct inode *inode_new(struct mount *m, struct node *node, enum role role, unsigned boxes)
{
    struct inode *inode = g_new(struct inode, 1);

    *inode = (struct inode){.mount = m, .role = role, .boxes = boxes, .holds = 1};
    link_to(inode, node);
    return inode;
}

struct inode *inode_find(const struct node *node, enum role role, unsigned boxes)
{
    struct inode *inode = node->inodes;

    while (inode && (inode->role != role || inode->boxes != boxes))
        inode = inode->next;
    return inode;
}

struct inode *inode_hold_for(struct mount *m, struct node *node, enum role role, unsigned boxes)
{
    struct inode *inode = inode_find(node, role, boxes);

    return inode ? inode_hold(inode) : inode_new(m, node, role, boxes);
}

struct inode *inode_new_alias(struct mount *m, struct node *node)
{
    return inode_new(m, node, ROLE_ALIAS, 0);
}

struct inode *inode_hold(struct inode *inode)
{
    if (inode)
        inode->holds++;
    return inode;
}

struct inode *inode_hold_child(struct inode *dir, const char *name)
{
    struct node *child = node_child(dir->node, name);

    if (child)
        return inode_hold_for(dir->mount, child, ROLE_NODE, 0);
    return dir->unborn ? inode_hold(g_tree_lookup(dir->unborn, name)) : NULL;
}

void inode_forget(struct inode *inode, uint64_t holds)
{
    if (!inode)
        return;
    INVARIANT(inode->holds >= holds);
    inode->holds -= holds;
    if (inode->holds > 0)
        return;
    INVARIANT(!inode->birth && inode->handles.length == 0 && inode->replays.length == 0);
    INVARIANT(!inode->paging.value);
    g_clear_pointer(&inode->unborn, g_tree_unref);
    unlink_from_node(inode);
    g_free(inode->final_name);
    g_free(inode);
}

void inode_release(struct inode *inode)
{
    inode_forget(inode, 1);
}

void inode_assign(struct inode **slot, struct inode *held)
{
    inode_release(*slot);
    *slot = held;
}

void inode_rebind(struct inode *inode, struct node *node)
{
    node_hold(node);
    unlink_from_node(inode);
    link_to(inode, node);
    cache_release(&inode->mount->mirror.cache, node);
    inode->role = ROLE_ALIAS;
    paging_changed(inode);
}

struct inode *inode_of(struct mount *m, fuse_ino_t id)
{
    return id == FUSE_ROOT_ID ? m->root : GSIZE_TO_POINTER(id);
}

fuse_ino_t inode_id(const struct inode *inode)
{
    return inode == inode->mount->root ? FUSE_ROOT_ID : GPOINTER_TO_SIZE(inode);
}

uint64_t inode_number(const struct node *node, enum role role, unsigned boxes)
{
    uint64_t tag = role < ROLE_DATA ? 0 : (uint64_t)role + boxes;

    return tag << COORD_ID_BITS | node->stat.id;
}

mode_t kind_type(enum coord_kind kind)
{
    return kind == COORD_DIRECTORY ? S_IFDIR : kind == COORD_SYMLINK ? S_IFLNK : S_IFREG;
}

static mode_t inode_mode(const struct inode *inode)
{
    const struct coord_stat *stat = &inode->node->stat;

    if (inode->role == ROLE_STATUS)
        return S_IFREG | DEFFILEMODE;
    if (inode->role == ROLE_DATA)
        return S_IFREG | (stat->mode & DEFFILEMODE);
    return kind_type(stat->kind) | stat->mode;
}

bool inode_is_directory(const struct inode *inode)
{
    return S_ISDIR(inode_mode(inode));
}

static nlink_t link_count(const struct inode *inode)
{
    /* The kernel raises DELETE_SELF when it sees no links, which must not be early. */
    if (inode->node->removed && inode->untold_removals == 0)
        return 0;
    if (!inode_is_directory(inode))
        return 1;
    return 2 + (inode->role == ROLE_NODE ? inode->node->stat.subdirectories : 0);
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

struct stat inode_stat(const struct inode *inode, size_t size)
{
    const struct coord_stat *stat = &inode->node->stat;

    return (struct stat){
        .st_ino = inode_number(inode->node, inode->role, inode->boxes),
        .st_mode = inode_mode(inode),
        .st_nlink = link_count(inode),
        .st_uid = stat->uid,
        .st_gid = stat->gid,
        .st_size = (off_t)size,
        .st_blksize = BLOCK_BYTES,
        .st_blocks = (blkcnt_t)howmany(size, SECTOR_BYTES),
        .st_atim = timespec_of(stat->atime_ns),
        .st_mtim = timespec_of(stat->mtime_ns),
        .st_ctim = timespec_of(stat->ctime_ns),
    };
}

void inodes_changed(const struct node *node)
{
    for (struct inode *inode = node->inodes; inode; inode = inode->next)
        paging_changed(inode);
}

unsigned box_named(const char *name)
{
    return strcmp(name, COORD_NAME_EPHEMERAL) == 0    ? BOX_EPHEMERAL
           : strcmp(name, COORD_NAME_HELD) == 0       ? BOX_HELD
           : strcmp(name, COORD_NAME_SEQUENTIAL) == 0 ? BOX_SEQUENTIAL
                                                      : 0;
}
