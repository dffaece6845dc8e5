#include "fs/mount/handover/recovery.h"
#include "fs/mount/cache/batch.h"
#include "fs/mount/calls/steps.h"
#include "fs/mount/inodes/notes.h"

/* Each daemon of a kernel's mount has its own range of ids, for inodes and for handles. */
enum { IDS_OF_A_DAEMON_BITS = 40 };

union note {
    uint8_t kind;
    struct node_note node;
    struct inode_note inode;
    struct poller_note poller;
};

struct recovery {
    struct mount *mount;
    struct cache *cache;
    GPtrArray *nodes; /* References to nodes, until the inodes have taken theirs. */
};

/* Returns whether the note is still needed. */
typedef bool recovery_step(struct recovery *r, const union note *note, uint32_t number);

/* A crash within the replacing of a note leaves two. */
static bool recover_node(struct recovery *r, const union note *any, uint32_t number)
{
    const struct node_note *note = &any->node;
    struct coord_stat stat = {.id = note->id,
                              .parent = note->parent,
                              .mzxid = note->mzxid,
                              .pzxid = note->pzxid,
                              .birth_ns = note->birth_ns,
                              .ctime_ns = note->ctime_ns,
                              .size = note->size,
                              .uid = note->uid,
                              .gid = note->gid,
                              .mode = note->mode,
                              .kind = note->kind};

    if (note->is_root && r->cache->root->stat.id != note->id)
        cache_set_root(r->cache, note->id);
    struct node *node = cache_ref_id(r->cache, &stat);

    g_ptr_array_add(r->nodes, node);
    if (node->note != 0)
        return false;
    node->stat = stat;
    node->note = number;
    if (note->is_listed) {
        node->listing = LISTING_COMPLETE;
        node->subscribed = true;
    }
    return true;
}

/* The notes are of different moments, so a name may be taken, or a directory be within itself. */
static bool recover_place(struct recovery *r, const union note *any, uint32_t number)
{
    struct node *node = cache_find(r->cache, any->node.id);
    struct node *dir = cache_find(r->cache, any->node.parent), *above = dir;

    while (above && above != node)
        above = above->parent;
    if (node->note == number && !any->node.is_root && dir && !above &&
        !node_child(dir, any->node.name))
        cache_place(r->cache, node, dir, any->node.name);
    return true;
}

static struct inode *make_inode(struct recovery *r, const struct inode_note *note)
{
    struct mount *m = r->mount;
    struct coord_stat stat = {.id = note->node, .birth_ns = note->birth_ns, .kind = note->kind};
    struct node *node = cache_ref_id(r->cache, &stat);
    struct file *file = file_ref_for(&m->cluster, node, note->role, note->boxes);

    m->inodes.last_id = note->id - 1;
    struct inode *inode = inode_new(&m->inodes, file);

    /* Nobody knows which version its pages have, and its old readers must ask, and fail. */
    if (file_has_versions(file)) {
        inode->version = (struct version){0};
        inode->has_advanced = inode->is_uncached = inode->was_read = true;
    } else if (note->is_common && (!file->common || file->common->id < inode->id)) {
        file->common = inode;
    }
    if (note->kind == COORD_SYMLINK && !node->value)
        node->value = value_new((struct bytes){0});
    if (note->kind == COORD_DIRECTORY)
        (void)mirror_list(&m->cluster.mirror, node);
    else if (!node->parent || node->parent->listing == LISTING_NONE)
        mirror_follow(&m->cluster.mirror, node);
    file_unref(file);
    g_ptr_array_add(r->nodes, node);
    return inode;
}

static bool recover_inode(struct recovery *r, const union note *any, uint32_t number)
{
    struct inode *twin = inode_find(&r->mount->inodes, any->inode.id);
    struct inode *inode = twin ? inode_ref(twin) : make_inode(r, &any->inode);

    inode->lookups = MAX(inode->lookups, any->inode.lookups);
    inode->size_at_crash = MAX(inode->size_at_crash, any->inode.open_size);
    if (twin)
        note_inode(inode);
    else
        inode->note = number;
    inode_drop_attributes(inode);
    inode_unref(inode);
    return !twin;
}

/* The poller asks again, and hears that its descriptor is dead. */
static bool recover_poller(struct recovery *r, const union note *any, uint32_t number)
{
    struct host *host = r->mount->cluster.host;

    (void)number;
    host->wake_poller(host, any->poller.poller);
    return false;
}

void mount_recover(struct mount *m, const GArray *found_notes, uint32_t crashes,
                   int64_t awaited_until_ms)
{
    static const struct {
        enum note_kind kind;
        recovery_step *step;
    } PASSES[] = {{NOTE_NODE, recover_node},
                  {NOTE_NODE, recover_place},
                  {NOTE_INODE, recover_inode},
                  {NOTE_POLLER, recover_poller}};
    struct recovery r = {m, &m->cluster.mirror.cache, g_ptr_array_new()};

    for (size_t pass = 0; pass < COUNT(PASSES); pass++) {
        for (unsigned i = 0; i < found_notes->len; i++) {
            struct found_note *found = &g_array_index(found_notes, struct found_note, i);
            union note note = {0};

            memcpy(&note, found->bytes.at, MIN(found->bytes.len, sizeof note));
            if (found->number != 0 && note.kind == PASSES[pass].kind &&
                !PASSES[pass].step(&r, &note, found->number))
                note_erase(&m->cluster, &found->number);
        }
    }
    for (unsigned i = 0; i < r.nodes->len; i++)
        cache_unref(r.cache, r.nodes->pdata[i]);
    g_ptr_array_unref(r.nodes);

    r.cache->doubts_ids = true;
    m->inherited_ids = (uint64_t)crashes << IDS_OF_A_DAEMON_BITS;
    m->inodes.last_id = m->handles.last_id = m->inherited_ids;
    m->cluster.awaited_until_ms = awaited_until_ms;
    mount_attach(m);
    inode_drop_attributes(m->root);
}
