#include "fs/mount/open/birth.h"

static void take_ids(struct births *births);

static void on_ids(void *context, const struct coord_result *result)
{
    struct births *births = context;

    births->asking = NULL;
    if (result->error == 0)
        births->spare_id = result->ops[0].stat.id;
    else
        take_ids(births);
}

static void take_ids(struct births *births)
{
    if (!births->asking && births->spare_id == 0)
        births->asking = cluster_submit(
            births->cluster, &(struct coord_op){.kind = COORD_OP_TAKE_IDS}, on_ids, births);
}

void births_init(struct births *births, struct cluster *c, typeof(births->vanished) vanished,
                 void *context)
{
    *births = (struct births){.cluster = c, .vanished = vanished, .context = context};
}

void births_destroy(struct births *births)
{
    if (births->asking)
        coord_session_abandon(births->cluster->session, births->asking);
}

/* A limited key may use only ids that the servers remember it to have taken. They forget when its
 * session ends or its rights change. */
void births_connected(struct births *births)
{
    const struct coord_status *status = cluster_status(births->cluster);

    if (status->key.is_limited &&
        (status->session != births->session || status->key.zxid != births->key_zxid))
        births->next_id = births->end_id = births->spare_id = 0;
    if (births->next_id == births->end_id)
        take_ids(births);
    births->session = status->session;
    births->key_zxid = status->key.zxid;
}

bool births_have_id(struct births *births)
{
    if (births->next_id == births->end_id && births->spare_id != 0) {
        births->next_id = births->spare_id;
        births->end_id = births->spare_id + COORD_ID_BLOCK;
        births->spare_id = 0;
    }
    if (births->end_id - births->next_id < COORD_ID_BLOCK / 2)
        take_ids(births);
    return births->next_id != births->end_id;
}

static enum coord_life life_of(const struct creation *creation)
{
    if (!(creation->boxes & (BOX_EPHEMERAL | BOX_HELD)))
        return COORD_PERSISTENT;
    return creation->boxes & BOX_SEQUENTIAL || creation->is_exclusive ? COORD_CLAIM
                                                                      : COORD_REGISTRATION;
}

static uint32_t naming_flags(const struct creation *creation)
{
    if (creation->boxes & BOX_SEQUENTIAL)
        return COORD_SEQUENTIAL;
    return creation->is_exclusive ? 0 : COORD_OPEN_EXISTING;
}

struct coord_op creation_reservation(const struct creation *creation, enum coord_op_kind kind)
{
    return (struct coord_op){.kind = kind,
                             .flags = naming_flags(creation),
                             .at = creation->dir->node->stat.id,
                             .path = bytes_of_text(creation->name),
                             .life = life_of(creation),
                             .pid = (uint32_t)creation->process};
}

struct file *birth_begin(struct births *births, const struct creation *creation, bool is_reserved)
{
    struct cluster *c = births->cluster;
    struct file *dir = creation->dir;
    const struct coord_caller *creator = &creation->creator;
    int64_t now_ns = c->host->wall_ns(c->host);
    struct coord_stat stat = {
        .id = births->next_id++,
        .parent = dir->node->stat.id,
        .kind = COORD_FILE,
        .life = life_of(creation),
        .mode = creation->mode & ALLPERMS,
        .uid = creator->uid,
        .gid = dir->node->stat.mode & S_ISGID ? dir->node->stat.gid : creator->groups[0],
        .atime_ns = now_ns,
        .mtime_ns = now_ns,
        .ctime_ns = now_ns,
    };
    struct node *node = cache_ref_id(&c->mirror.cache, &stat);
    struct file *file = file_ref_for(c, node, ROLE_NODE, 0);
    struct birth *birth = file->birth = g_new(struct birth, 1);

    INVARIANT(stat.id < births->end_id && dir->role == ROLE_NODE);
    cache_unref(&c->mirror.cache, node);
    *birth = (struct birth){births, *creation, is_reserved};
    birth->creation.dir = file_ref(dir);
    birth->creation.name = g_strdup(creation->name);
    birth->creation.creator.groups =
        g_memdup2(creator->groups, creator->group_count * sizeof *creator->groups);
    if (!creation->boxes) {
        if (!dir->unborn)
            dir->unborn = names_new();
        g_tree_replace(dir->unborn, (char *)birth->creation.name, file);
    }
    return file;
}

void birth_describe(const struct file *file, struct coord_op *op, struct coord_caller *caller)
{
    const struct creation *creation = &file->birth->creation;
    const struct coord_stat *stat = &file->node->stat;

    op->kind = COORD_OP_CREATE;
    op->flags |= naming_flags(creation) | (file->birth->is_reserved ? COORD_RESERVED : 0U) |
                 (stat->gid != creation->dir->node->stat.gid ? COORD_SET_GID : 0U);
    op->at = creation->dir->node->stat.id;
    op->path = bytes_of_text(creation->name);
    op->pid = (uint32_t)creation->process;
    op->id = stat->id;
    op->node_kind = COORD_FILE;
    op->life = stat->life;
    op->mode = stat->mode;
    op->uid = stat->uid;
    op->gid = stat->gid;
    *caller = creation->creator;
}

static void end_birth(struct file *file)
{
    struct birth *birth = g_steal_pointer(&file->birth);
    struct creation *creation = &birth->creation;

    if (creation->dir->unborn && g_tree_lookup(creation->dir->unborn, creation->name) == file)
        g_tree_remove(creation->dir->unborn, creation->name);
    file_unref(creation->dir);
    g_free((char *)creation->name);
    g_free((uint32_t *)creation->creator.groups);
    g_free(birth);
}

static void report_vanished(const struct birth *birth, struct file *file)
{
    if (!birth->creation.boxes && !file->was_unlinked)
        birth->births->vanished(birth->births->context, birth->creation.dir, birth->creation.name,
                                file);
}

static void hand_inodes_to(struct file *file, struct file *successor)
{
    cache_discard(&file->cluster->mirror.cache, file->node);
    successor->was_glimpsed |= file->was_glimpsed;
    while (file->inodes.head)
        inode_rebind(file->inodes.head->data, successor);
}

static void unreserve(const struct birth *birth)
{
    struct coord_op op = creation_reservation(&birth->creation, COORD_OP_UNRESERVE);

    if (birth->is_reserved)
        cluster_submit(birth->births->cluster, &op, NULL, NULL);
}

struct file *birth_complete(struct file *file, const struct coord_stat *stat)
{
    struct cache *cache = &file->cluster->mirror.cache;
    struct node *node =
        stat->id == file->node->stat.id ? node_ref(file->node) : cache_ref_id(cache, stat);
    struct file *born = file_ref_for(file->cluster, node, ROLE_NODE, 0);

    cache_unref(cache, node);
    file_ref(file);
    if (born != file)
        hand_inodes_to(file, born);
    /* Its directory is listed, so if it has no place it came and went during an outage. */
    if (!node->parent && !node->removed) {
        node->stat = *stat;
        cache_discard(cache, node);
        report_vanished(file->birth, born);
    }
    end_birth(file);
    file_unref(file);
    return born;
}

void birth_yield(struct file *file, struct node *rival)
{
    struct file *successor = file_ref_for(file->cluster, rival, ROLE_NODE, 0);

    unreserve(file_ref(file)->birth);
    hand_inodes_to(file, successor);
    end_birth(file);
    file_unref(file);
    file_unref(successor);
}

void birth_abort(struct file *file)
{
    unreserve(file->birth);
    /* It has a place if a publication that we gave up on has committed after all. */
    if (!file->node->parent) {
        cache_discard(&file->cluster->mirror.cache, file->node);
        report_vanished(file->birth, file);
        inodes_changed(file->node);
    }
    end_birth(file);
}
