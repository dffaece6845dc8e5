#include "fs/mount/inodes/notes.h"

static void put(struct cluster *c, uint32_t *number, const void *note, size_t len)
{
    if (c->host->note && (*number != 0 || len > 0))
        *number = c->host->note(c->host, *number, bytes_of(note, len));
}

void note_erase(struct cluster *c, uint32_t *number)
{
    put(c, number, NULL, 0);
}

void note_node(struct cluster *c, struct node *node)
{
    const struct coord_stat *stat = &node->stat;
    bool is_root = node == c->mirror.cache.root;

    for (const struct file *file = node->files; file; file = file->next)
        if (file->replays.length > 0 || file->untold_removals > 0 || file->is_on_stage)
            return;
    if (!node->parent && !is_root) {
        note_erase(c, &node->note);
        return;
    }
    struct node_note note = {.note_kind = NOTE_NODE,
                             .kind = stat->kind,
                             .is_root = is_root,
                             .is_listed = node->listing == LISTING_COMPLETE,
                             .size = stat->size,
                             .mode = stat->mode,
                             .uid = stat->uid,
                             .gid = stat->gid,
                             .id = stat->id,
                             .parent = stat->parent,
                             .mzxid = stat->mzxid,
                             .pzxid = stat->pzxid,
                             .birth_ns = stat->birth_ns,
                             .ctime_ns = stat->ctime_ns};
    size_t name_len = g_strlcpy(note.name, is_root ? "" : node->name, sizeof note.name);

    put(c, &node->note, &note, offsetof(struct node_note, name) + name_len);
}

/* A file below @at gets no note, since no successor could find it again. */
void note_inode(struct inode *inode)
{
    const struct file *file = inode->file;
    uint32_t pinned_size = inode->pins > 0 ? (uint32_t)inode->version.size : 0;
    struct inode_note note = {.note_kind = NOTE_INODE,
                              .kind = file->node->stat.kind,
                              .role = (uint8_t)file->role,
                              .boxes = (uint8_t)file->boxes,
                              .is_common = file->common == inode,
                              .open_size = MAX(pinned_size, inode->size_at_crash),
                              .id = inode->id,
                              .node = file->node->stat.id,
                              .lookups = inode->lookups,
                              .birth_ns = file->node->stat.birth_ns};

    if (!file->past && inode->id != ROOT_INODE_ID)
        put(file->cluster, &inode->note, &note, inode->lookups > 0 ? sizeof note : 0);
}

void note_poller(struct cluster *c, uint32_t *number, uint64_t poller)
{
    struct poller_note note = {NOTE_POLLER, poller};

    put(c, number, &note, sizeof note);
}
