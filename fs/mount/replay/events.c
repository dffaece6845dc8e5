/* events.c: decides which replays a change needs, and which ones a local change makes wrong. */
#include "fs/mount/replay/replay.h"

/* Past this, what came and went is not replayed. So the queue is bounded by the nodes that
 * watchers were told of and those that exist. */
enum { FAR_BEHIND_REPLAYS = 16384 };

static void set_place(struct mount *m, struct site *site, struct place place)
{
    struct inode *dir = place.dir ? inode_hold_for(m, place.dir, ROLE_NODE, 0) : NULL;

    site_set(&m->replays, site, dir, place.name);
    inode_release(dir);
}

static struct replay *add(struct inode *inode, enum replay_kind kind, struct place from,
                          struct place to)
{
    struct mount *m = inode->mount;
    struct replay *replay = replays_add(&m->replays, kind, inode);

    set_place(m, &replay->from, from);
    set_place(m, &replay->to, to);
    return replay;
}

static void add_creation(struct inode *inode, struct place at)
{
    add(inode, REPLAY_CREATE, (struct place){0}, at)->written = inode->node->stat.size > 0;
}

static bool is_relocation(const struct replay *replay)
{
    return replay->kind == REPLAY_CREATE || replay->kind == REPLAY_MOVE ||
           replay->kind == REPLAY_REMOVE;
}

/* Whoever looks after a waiting replay's event sees the later change too. */
static void add_coalesced(struct inode *inode, enum replay_kind kind, struct place at)
{
    for (const GList *link = inode->replays.tail; link; link = link->prev) {
        struct replay *earlier = link->data;

        if (is_relocation(earlier) || !earlier->from.dir)
            break;
        if (earlier->kind == kind)
            return;
    }
    add(inode, kind, at, (struct place){0});
}

/* Whether a file's replays can be dropped without changing what the others mean. */
static bool has_plain_history(const struct inode *inode, const struct replay *last)
{
    for (const GList *link = inode->replays.head; link->data != last; link = link->next) {
        const struct replay *replay = link->data;
        if (replay->victim || replay->by_proxy)
            return false;
    }
    return true;
}

/* Makes the inode's first relocation take it out of sight, and its last bring it from there. */
static void shorten_history(struct inode *inode, struct replay *last)
{
    struct replays *q = &inode->mount->replays;
    struct replay *first = NULL;

    for (GList *link = inode->replays.head, *next; link->data != last; link = next) {
        struct replay *replay = link->data;

        next = link->next;
        if (!first && is_relocation(replay))
            first = replay;
        else if (first)
            replays_remove(q, replay);
    }
    if (!first)
        return;
    replays_recall(q, first);
    site_set(q, &first->to, NULL, NULL);
    site_set(q, &last->from, NULL, NULL);
    if (first->from.dir)
        return;
    replays_remove(q, first);
    if (!last->to.dir && inode->paging.number == 0) /* The kernel has never heard of it. */
        replays_remove(q, last);
}

/* Of a run of renames onto one name, only the last need be replayed. */
static void forget_arrival(struct replay *replacing)
{
    struct inode *victim = replacing->victim;
    struct replay *arrival = g_queue_peek_head(&victim->replays);

    if (victim->replays.length != 1 || !is_relocation(arrival) || arrival->from.dir ||
        victim->paging.number != 0)
        return;
    replay_set_victim(replacing, arrival->victim);
    replays_remove(&victim->mount->replays, arrival);
}

static void add_relocation(struct inode *inode, enum replay_kind kind, const struct change *change)
{
    struct mount *m = inode->mount;
    struct replay *replay = add(inode, kind, change->from, change->to);

    if (change->replaced) {
        struct inode *victim = inode_hold_for(m, change->replaced, ROLE_NODE, 0);

        replay_set_victim(replay, victim);
        if (m->replays.queue.length >= FAR_BEHIND_REPLAYS)
            forget_arrival(replay);
        inode_release(victim);
    }
    if (m->replays.queue.length >= FAR_BEHIND_REPLAYS &&
        (kind == REPLAY_REMOVE || !inode_is_directory(inode)) && has_plain_history(inode, replay))
        shorten_history(inode, replay);
}

static void add_write(struct inode *inode, struct place at)
{
    /* The kernel raises a local writer's CLOSE_WRITE later, but raised its MODIFY early: too early
     * for whoever has looked since. */
    if (inode->own_writes == 0)
        add_coalesced(inode, REPLAY_WRITE, at);
    else if (inode->glimpsed || inode->handles.length > 1)
        add_coalesced(inode, REPLAY_MODIFY, at);
    inode->glimpsed = false;
}

static void add_data_change(struct mount *m, const struct change *change)
{
    struct inode *data = inode_hold_for(m, change->node, ROLE_DATA, 0);
    struct place at = {change->node, COORD_NAME_DATA};

    if (change->old_size == 0 && change->node->stat.size > 0)
        add_creation(data, at);
    else if (change->node->stat.size > 0)
        add_write(data, at);
    else if (change->old_size > 0)
        add(data, REPLAY_REMOVE, at, (struct place){0});
    inode_release(data);
}

/* The kernel has raised CREATE already if this host has a new file of that name. */
static bool was_announced(const struct change *change)
{
    const struct inode *dir = inode_find(change->to.dir, ROLE_NODE, 0);

    return change->node->stat.kind == COORD_FILE && dir && dir->unborn &&
           g_tree_lookup(dir->unborn, change->to.name);
}

void replay_change(struct mount *m, const struct change *change)
{
    struct node *node = change->node;

    if (!m->fuse || (!change->from.dir && !change->to.dir && !node->inodes))
        return;
    if (change->kind == CHANGE_WRITTEN && node->stat.kind == COORD_DIRECTORY) {
        if (node->listing == LISTING_COMPLETE)
            add_data_change(m, change);
        return;
    }

    struct inode *inode = inode_hold_for(m, node, ROLE_NODE, 0);
    if (change->kind == CHANGE_CREATED && !was_announced(change))
        add_creation(inode, change->to);
    else if (change->kind == CHANGE_CREATED && node->stat.size > 0)
        add_write(inode, change->to);
    else if (change->kind == CHANGE_WRITTEN)
        add_write(inode, change->to);
    else if (change->kind == CHANGE_ATTRIBUTED)
        add_coalesced(inode, REPLAY_ATTRIB, change->to);
    else if (change->kind == CHANGE_MOVED)
        add_relocation(inode, REPLAY_MOVE, change);
    else if (change->kind == CHANGE_REMOVED)
        add_relocation(inode, REPLAY_REMOVE, change);
    inode_release(inode);
}

void replay_vanished(struct inode *dir, const char *name, struct inode *inode)
{
    if (!node_child(dir->node, name))
        add(inode, REPLAY_REMOVE, (struct place){dir->node, name}, (struct place){0});
}

/* A removal or a write still means something to those who watch the inode itself. */
static void move_to_limbo(struct replays *q, struct site *site)
{
    struct replay *replay = site->replay;

    replays_recall(q, replay);
    site_set(q, site, NULL, NULL);
    replay->by_proxy |= site == &replay->to;
    if (replay->from.dir || replay->to.dir)
        return;
    if (replay->kind == REPLAY_CREATE || replay->kind == REPLAY_MOVE || replay->by_proxy ||
        (inode_is_directory(replay->inode) && !replay->inode->node->removed))
        replays_remove(q, replay);
}

void replay_overtake_name(struct inode *dir, const char *name, struct inode *told)
{
    struct replays *q = &dir->mount->replays;
    struct place at = {dir->node, name};

    for (struct site *site; (site = replays_find_site(q, dir, name));)
        move_to_limbo(q, site);

    /* After a cut, a call's result can come with later changes to its name already in the cache. */
    struct inode *actual = inode_hold_child(dir, name);
    if (actual != told && told)
        add(told, REPLAY_REMOVE, at, (struct place){0})->by_proxy = !told->node->removed;
    if (actual != told && actual && !actual->birth)
        add_creation(actual, at);
    inode_release(actual);
}

void replay_overtake_inode(struct inode *inode)
{
    for (GList *link = inode ? inode->replays.head : NULL; link; link = link->next) {
        struct replay *replay = link->data;

        replays_recall(&inode->mount->replays, replay);
        replay->by_proxy |=
            is_relocation(replay) || inode->node->removed || inode_is_directory(inode);
    }
}

void replay_overtake_event(struct inode *inode, enum replay_kind kind)
{
    struct replay *last = g_queue_peek_tail(&inode->replays);

    if (last && last->kind == kind)
        replays_remove(&inode->mount->replays, last);
}
