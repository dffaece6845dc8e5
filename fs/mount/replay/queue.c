#include "fs/mount/replay/queue.h"
#include "fs/mount/inodes/notes.h"

static unsigned hash_site(const void *key)
{
    const struct site *site = key;

    return g_direct_hash(site->dir) ^ g_str_hash(site->name);
}

static gboolean sites_equal(const void *a, const void *b)
{
    const struct site *x = a, *y = b;

    return x->dir == y->dir && strcmp(x->name, y->name) == 0;
}

void replay_queue_init(struct replay_queue *q)
{
    *q = (struct replay_queue){.sites = g_hash_table_new(hash_site, sites_equal),
                               .echoes = g_hash_table_new(g_int64_hash, g_int64_equal)};
}

void replay_queue_destroy(struct replay_queue *q)
{
    while (q->all.head)
        replays_remove(q, q->all.head->data);
    g_hash_table_unref(q->sites);
    g_hash_table_unref(q->echoes);
}

struct site *replays_find_site(const struct replay_queue *q, struct file *dir, const char *name)
{
    return g_hash_table_lookup(q->sites, &(struct site){.dir = dir, .name = (char *)name});
}

/* The table has the first site of each list. */
static void unlist(struct replay_queue *q, struct site *site)
{
    if (site->next)
        site->next->previous = site->previous;
    if (site->previous)
        site->previous->next = site->next;
    else if (site->next)
        g_hash_table_add(q->sites, site->next);
    else
        g_hash_table_remove(q->sites, site);
    file_unref(site->dir);
    g_free(site->name);
}

void site_set(struct replay_queue *q, struct site *site, struct file *dir, const char *name)
{
    if (site->dir)
        unlist(q, site);
    *site = (struct site){.replay = site->replay};
    if (!dir)
        return;
    site->dir = file_ref(dir);
    site->name = g_strdup(name);
    site->next = g_hash_table_lookup(q->sites, site);
    if (site->next)
        site->next->previous = site;
    g_hash_table_add(q->sites, site);
}

static struct replay *append(struct replay_queue *q, enum replay_kind kind, struct file *file)
{
    struct replay *replay = g_new(struct replay, 1);

    *replay = (struct replay){
        .kind = kind,
        .file = file_ref(file),
        .from.replay = replay,
        .to.replay = replay,
        .link.data = replay,
        .file_link.data = replay,
    };
    g_queue_push_tail_link(&q->all, &replay->link);
    if (kind == REPLAY_REMOVE)
        replay_set_victim(replay, file);
    return replay;
}

struct replay *replays_add(struct replay_queue *q, enum replay_kind kind, struct file *file)
{
    struct replay *replay = append(q, kind, file);

    g_queue_push_tail_link(&file->replays, &replay->file_link);
    return replay;
}

static uint64_t echo_key(const struct inode *inode, enum replay_kind kind)
{
    return inode->id * REPLAY_KINDS + kind;
}

void replays_add_echo(struct replay_queue *q, enum replay_kind kind, const struct inode *inode)
{
    uint64_t key = echo_key(inode, kind);

    if (g_hash_table_contains(q->echoes, &key))
        return;
    struct replay *echo = append(q, kind, inode->file);

    echo->echo_inode = inode->id;
    echo->echo_key = key;
    g_hash_table_insert(q->echoes, &echo->echo_key, echo);
}

void replays_remove_echo(struct replay_queue *q, enum replay_kind kind, const struct inode *inode)
{
    struct replay *echo =
        inode ? g_hash_table_lookup(q->echoes, &(uint64_t){echo_key(inode, kind)}) : NULL;

    if (echo)
        replays_remove(q, echo);
}

static void move_to_front(GQueue *queue, GList *link)
{
    g_queue_unlink(queue, link);
    g_queue_push_head_link(queue, link);
}

struct replay *replays_add_first(struct replay_queue *q, enum replay_kind kind, struct file *file)
{
    struct replay *replay = replays_add(q, kind, file);

    move_to_front(&q->all, &replay->link);
    move_to_front(&file->replays, &replay->file_link);
    return replay;
}

void replay_set_victim(struct replay *replay, struct file *victim)
{
    if (replay->victim) {
        replay->victim->untold_removals--;
        note_node(replay->victim->cluster, replay->victim->node);
        file_unref(replay->victim);
    }
    replay->victim = file_ref(victim);
    if (victim)
        victim->untold_removals++;
}

bool replay_reparents(const struct replay *replay)
{
    return replay->kind == REPLAY_MOVE && replay->from.dir != replay->to.dir &&
           S_ISDIR(file_mode(replay->file));
}

void replays_note_reparented(struct replay_queue *q, struct file *dir)
{
    dir->reparented_ms = dir->is_on_stage ? INT64_MAX : cluster_now_ms(dir->cluster);
    q->reparented_ms = dir->reparented_ms;
}

int64_t replays_reparented_ms(const struct replay_queue *q)
{
    return q->has_reparented && q->all.length > 0 ? INT64_MAX : q->reparented_ms;
}

void replays_remove(struct replay_queue *q, struct replay *replay)
{
    if (replay_reparents(replay))
        replays_note_reparented(q, replay->file);
    if (q->running == replay)
        q->running = NULL;
    g_queue_unlink(&q->all, &replay->link);
    if (replay->echo_inode != 0)
        g_hash_table_remove(q->echoes, &replay->echo_key);
    else
        g_queue_unlink(&replay->file->replays, &replay->file_link);
    site_set(q, &replay->from, NULL, NULL);
    site_set(q, &replay->to, NULL, NULL);
    replay_set_victim(replay, NULL);
    note_node(replay->file->cluster, replay->file->node);
    file_unref(replay->file);
    g_free(replay);
}

void replays_recall(struct replay_queue *q, const struct replay *replay)
{
    if (q->running == replay)
        q->running = NULL;
}
