#include "fs/mount/inode.h"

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

void replays_init(struct replays *q)
{
    q->sites = g_hash_table_new(hash_site, sites_equal);
}

struct site *replays_find_site(const struct replays *q, struct inode *dir, const char *name)
{
    return g_hash_table_lookup(q->sites, &(struct site){.dir = dir, .name = (char *)name});
}

/* The table holds the first site of each list. */
static void unlist(struct replays *q, struct site *site)
{
    if (site->next)
        site->next->previous = site->previous;
    if (site->previous)
        site->previous->next = site->next;
    else if (site->next)
        g_hash_table_add(q->sites, site->next);
    else
        g_hash_table_remove(q->sites, site);
    inode_release(site->dir);
    g_free(site->name);
}

void site_set(struct replays *q, struct site *site, struct inode *dir, const char *name)
{
    if (site->dir)
        unlist(q, site);
    *site = (struct site){.replay = site->replay};
    if (!dir)
        return;
    site->dir = inode_hold(dir);
    site->name = g_strdup(name);
    site->next = g_hash_table_lookup(q->sites, site);
    if (site->next)
        site->next->previous = site;
    g_hash_table_add(q->sites, site);
}

struct replay *replays_add(struct replays *q, enum replay_kind kind, struct inode *inode)
{
    struct replay *replay = g_new(struct replay, 1);

    *replay = (struct replay){
        .kind = kind,
        .inode = inode_hold(inode),
        .from.replay = replay,
        .to.replay = replay,
        .link.data = replay,
        .inode_link.data = replay,
    };
    g_queue_push_tail_link(&q->queue, &replay->link);
    g_queue_push_tail_link(&inode->replays, &replay->inode_link);
    if (kind == REPLAY_REMOVE)
        replay_set_victim(replay, inode);
    return replay;
}

static void move_to_front(GQueue *queue, GList *link)
{
    g_queue_unlink(queue, link);
    g_queue_push_head_link(queue, link);
}

struct replay *replays_add_first(struct replays *q, enum replay_kind kind, struct inode *inode)
{
    struct replay *replay = replays_add(q, kind, inode);

    move_to_front(&q->queue, &replay->link);
    move_to_front(&inode->replays, &replay->inode_link);
    return replay;
}

void replay_set_victim(struct replay *replay, struct inode *victim)
{
    if (replay->victim) {
        replay->victim->untold_removals--;
        inode_release(replay->victim);
    }
    replay->victim = inode_hold(victim);
    if (victim)
        victim->untold_removals++;
}

void replays_remove(struct replays *q, struct replay *replay)
{
    if (q->running == replay)
        q->running = NULL;
    g_queue_unlink(&q->queue, &replay->link);
    g_queue_unlink(&replay->inode->replays, &replay->inode_link);
    site_set(q, &replay->from, NULL, NULL);
    site_set(q, &replay->to, NULL, NULL);
    replay_set_victim(replay, NULL);
    inode_release(replay->inode);
    g_free(replay);
}

void replays_recall(struct replays *q, const struct replay *replay)
{
    if (q->running == replay)
        q->running = NULL;
}
