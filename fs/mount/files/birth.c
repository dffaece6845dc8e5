#include "fs/mount/files/birth.h"
#include "fs/mount/files/ephemerals.h"
#include "fs/mount/replay/replay.h"

static void on_ids(void *context, const struct coord_result *result)
{
    struct mount *m = context;

    m->ids.asking = false;
    if (result->error == 0)
        m->ids.spare = result->ops[0].stat.id;
    else
        birth_take_ids(m);
}

void birth_take_ids(struct mount *m)
{
    struct coord_op op = {.kind = COORD_OP_TAKE_IDS};

    if (m->ids.asking || m->ids.spare != 0)
        return;
    m->ids.asking = true;
    coord_session_submit(m->session, &(struct coord_txn){.op_count = 1, .ops = &op}, on_ids, m);
}

bool birth_await_id(struct request *r)
{
    struct mount *m = r->mount;

    if (m->ids.next == m->ids.end && m->ids.spare != 0) {
        m->ids.next = m->ids.spare;
        m->ids.end = m->ids.spare + COORD_ID_BLOCK;
        m->ids.spare = 0;
    }
    if (m->ids.end - m->ids.next < COORD_ID_BLOCK / 2)
        birth_take_ids(m);
    if (m->ids.next == m->ids.end)
        request_wait(r);
    return m->ids.next != m->ids.end;
}

enum coord_life birth_life(unsigned boxes, int open_flags)
{
    if (!(boxes & (BOX_EPHEMERAL | BOX_HELD)))
        return COORD_PERSISTENT;
    return boxes & BOX_SEQUENTIAL || open_flags & O_EXCL ? COORD_CLAIM : COORD_REGISTRATION;
}

static struct coord_stat first_stat(const struct request *r)
{
    const struct coord_stat *dir = &r->inode->node->stat;
    int64_t now_ns = clock_wall_ns();

    return (struct coord_stat){
        .id = r->mount->ids.next++,
        .parent = dir->id,
        .kind = COORD_FILE,
        .life = birth_life(r->inode->boxes, r->file.flags),
        .mode = r->attributes.st_mode & ALLPERMS,
        .uid = r->caller.uid,
        .gid = dir->mode & S_ISGID ? dir->gid : r->caller.gid,
        .atime_ns = now_ns,
        .mtime_ns = now_ns,
        .ctime_ns = now_ns,
    };
}

struct inode *birth_begin(const struct request *r, bool reserved)
{
    struct mount *m = r->mount;
    uint32_t groups[COORD_GROUPS_MAX];
    struct coord_caller creator = request_caller(r, groups);
    struct coord_stat stat = first_stat(r);
    struct node *node = cache_hold_id(&m->mirror.cache, &stat);
    struct inode *inode =
        r->inode->boxes ? inode_new_alias(m, node) : inode_hold_for(m, node, ROLE_NODE, 0);
    struct birth *birth = g_new(struct birth, 1);

    cache_release(&m->mirror.cache, node);
    *birth = (struct birth){
        .dir = inode_hold_for(m, r->inode->node, ROLE_NODE, 0),
        .name = g_strdup(r->name),
        .reserved = reserved,
        .groups = g_array_append_vals(g_array_new(FALSE, FALSE, sizeof *groups), groups,
                                      creator.group_count),
        .creator = creator.uid,
    };
    inode->birth = birth;
    inode->boxes = r->inode->boxes;
    if (!inode->boxes) {
        if (!birth->dir->unborn)
            birth->dir->unborn = names_new();
        g_tree_replace(birth->dir->unborn, birth->name, inode);
    }
    return inode;
}

size_t birth_size(const struct inode *inode)
{
    const struct handle *author = handle_oldest_drafting(inode);

    return author ? author->value->bytes.len : 0;
}

void birth_describe(const struct handle *handle, struct coord_op *op, struct coord_caller *caller)
{
    const struct inode *inode = handle->inode;
    const struct birth *birth = inode->birth;
    const struct coord_stat *stat = &inode->node->stat;

    op->kind = COORD_OP_CREATE;
    op->at = birth->dir->node->stat.id;
    op->path = bytes_of_text(birth->name);
    op->id = stat->id;
    op->node_kind = COORD_FILE;
    op->life = stat->life;
    op->mode = stat->mode;
    op->uid = stat->uid;
    op->gid = stat->gid;
    if (stat->gid != birth->dir->node->stat.gid)
        op->flags |= COORD_SET_GID;
    if (birth->reserved)
        op->flags |= COORD_RESERVED;
    else if (inode->boxes & BOX_SEQUENTIAL)
        op->flags |= COORD_SEQUENTIAL;
    else if (!inode->boxes)
        op->flags |= COORD_OPEN_EXISTING;
    /* If a rival has created it meanwhile, `flock`, `touch` and `>>` must not empty it. */
    if (!inode->boxes && !(handle->flags & O_TRUNC) &&
        (handle->flags & O_APPEND || op->data.len == 0))
        op->flags |= COORD_APPEND;
    *caller = (struct coord_caller){.kind = COORD_CALLER_VOUCHED,
                                    .uid = birth->creator,
                                    .group_count = birth->groups->len,
                                    .groups = (const uint32_t *)(void *)birth->groups->data};
}

static void birth_end(struct inode *inode)
{
    struct birth *birth = g_steal_pointer(&inode->birth);

    if (birth->dir->unborn && g_tree_lookup(birth->dir->unborn, birth->name) == inode)
        g_tree_remove(birth->dir->unborn, birth->name);
    inode->mount->recheck = true;
    inode_release(birth->dir);
    g_array_unref(birth->groups);
    g_free(birth->name);
    g_free(birth);
}

void birth_complete(struct inode *inode, struct value *draft, const struct coord_op_result *result)
{
    struct cache *cache = &inode->mount->mirror.cache;
    const struct birth *birth = inode->birth;

    if (result->stat.id != inode->node->stat.id) {
        struct node *node = cache_hold_id(cache, &result->stat);

        cache_discard(cache, inode->node);
        inode_rebind(inode, node);
        cache_release(cache, node);
    }
    /* Its directory is listed, so if it has no place it came and went during a cut. */
    if (!inode->node->parent && !inode->node->removed) {
        inode->node->stat = result->stat;
        cache_discard(cache, inode->node);
        if (!inode->boxes)
            replay_vanished(birth->dir, birth->name, inode);
    }
    if (inode->boxes) {
        inode->final_name = g_strdup_printf("%.*s\n", (int)result->name.len, result->name.at);
        if (!inode->node->value)
            value_assign(&inode->node->value, draft);
        ephemerals_add(inode, birth->dir->node, result->name, result->stat.owner);
    }
    birth_end(inode);
}

void birth_abort(struct inode *inode)
{
    const struct birth *birth = inode->birth;
    struct coord_op unreserve = {.kind = COORD_OP_UNRESERVE,
                                 .at = birth->dir->node->stat.id,
                                 .path = bytes_of_text(birth->name)};

    if (birth->reserved)
        mount_submit(inode->mount, &unreserve);
    /* It has a place if a publication that we gave up on has committed after all. */
    if (!inode->node->parent) {
        cache_discard(&inode->mount->mirror.cache, inode->node);
        if (!inode->boxes && !inode->unlinked_here)
            replay_vanished(birth->dir, birth->name, inode);
    }
    birth_end(inode);
}
