/* events.c: decides which replays a change needs, and which ones a local change makes wrong. */
#include "fs/mount/replay/events.h"
#include "fs/mount/open/draft.h"

/* With more replays than this waiting, what came and went is not replayed. So the queue is bounded
 * by the nodes that watchers were told of and those that exist. */
enum { FAR_BEHIND_REPLAYS = 16384 };

static void set_place(struct replay_queue *q, struct site *site, struct place place)
{
    struct cluster *c = site->replay->file->cluster;
    struct file *dir = place.dir ? file_ref_for(c, place.dir, ROLE_NODE, 0) : NULL;

    site_set(q, site, dir, place.name);
    file_unref(dir);
}

static struct replay *add(struct replay_queue *q, struct file *file, enum replay_kind kind,
                          struct place from, struct place to)
{
    struct replay *replay = replays_add(q, kind, file);

    set_place(q, &replay->from, from);
    set_place(q, &replay->to, to);
    return replay;
}

/* Whether the kernel will raise the events of a publication itself, when its writer closes. */
static bool is_publishing_here(const struct draft *draft)
{
    return draft && draft->state == DRAFT_SENT && draft->audience != AUDIENCE_GONE;
}

static void add_echoes(struct replay_queue *q, const struct file *file, enum replay_kind kind)
{
    for (const GList *link = file->inodes.head; link && file_has_versions(file);
         link = link->next) {
        const struct inode *inode = link->data;

        if (inode->lookups > 0 && !(kind == REPLAY_WRITE && is_publishing_here(inode->draft)))
            replays_add_echo(q, kind, inode);
    }
}

static void add_creation(struct replay_queue *q, struct file *file, struct place at)
{
    add(q, file, REPLAY_CREATE, (struct place){0}, at)->written = file->node->stat.size > 0;
}

static bool is_relocation(const struct replay *replay)
{
    return replay->kind == REPLAY_CREATE || replay->kind == REPLAY_MOVE ||
           replay->kind == REPLAY_REMOVE;
}

static bool is_directory(const struct file *file)
{
    return S_ISDIR(file_mode(file));
}

/* Whoever looks after a waiting replay's event sees the later change too. */
static void add_coalesced(struct replay_queue *q, struct file *file, enum replay_kind kind,
                          struct place at)
{
    for (const GList *link = file->replays.tail; link; link = link->prev) {
        struct replay *earlier = link->data;

        if (is_relocation(earlier) || !earlier->from.dir)
            break;
        if (earlier->kind == kind)
            return;
    }
    add(q, file, kind, at, (struct place){0});
}

/* Whether a file's replays can be dropped without changing what the others mean. */
static bool has_plain_history(const struct file *file, const struct replay *last)
{
    for (const GList *link = file->replays.head; link->data != last; link = link->next) {
        const struct replay *replay = link->data;
        if (replay->victim || replay->by_proxy)
            return false;
    }
    return true;
}

/* Makes the file's first relocation take it out of sight, and its last bring it from there. */
static void shorten_history(struct replay_queue *q, struct file *file, struct replay *last)
{
    struct replay *first = NULL;

    for (GList *link = file->replays.head, *next; link->data != last; link = next) {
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
    if (!last->to.dir && file->inodes.length == 0) /* The kernel does not know it. */
        replays_remove(q, last);
}

/* Of a run of renames onto one name, only the last need be replayed. */
static void forget_arrival(struct replay_queue *q, struct replay *replacing)
{
    struct file *victim = replacing->victim;
    struct replay *arrival = g_queue_peek_head(&victim->replays);

    if (victim->replays.length != 1 || !is_relocation(arrival) || arrival->from.dir ||
        victim->inodes.length > 0)
        return;
    replay_set_victim(replacing, arrival->victim);
    replays_remove(q, arrival);
}

static void add_relocation(struct replay_queue *q, struct file *file, enum replay_kind kind,
                           const struct change *change)
{
    struct replay *replay = add(q, file, kind, change->from, change->to);

    q->has_reparented |= replay_reparents(replay);
    if (change->replaced) {
        struct file *victim = file_ref_for(file->cluster, change->replaced, ROLE_NODE, 0);

        replay_set_victim(replay, victim);
        add_echoes(q, victim, REPLAY_REMOVE);
        if (q->all.length >= FAR_BEHIND_REPLAYS)
            forget_arrival(q, replay);
        file_unref(victim);
    }
    add_echoes(q, file, kind);
    if (q->all.length >= FAR_BEHIND_REPLAYS && (kind == REPLAY_REMOVE || !is_directory(file)) &&
        has_plain_history(file, replay))
        shorten_history(q, file, replay);
}

static void add_write(struct replay_queue *q, struct file *file, struct place at)
{
    bool is_local = false;
    unsigned handles = 0;

    for (const GList *link = file->inodes.head; link; link = link->next) {
        const struct inode *inode = link->data;

        is_local |= is_publishing_here(inode->draft) && !inode->draft->boxes;
        handles += inode->handles.length;
    }
    /* The kernel raises a local writer's CLOSE_WRITE later, but raised its MODIFY early: too early
     * for whoever has looked since. */
    if (!is_local)
        add_coalesced(q, file, REPLAY_WRITE, at);
    else if (file->was_glimpsed || handles > 1)
        add_coalesced(q, file, REPLAY_MODIFY, at);
    file->was_glimpsed = false;
    add_echoes(q, file, REPLAY_WRITE);
}

static void add_data_change(struct replay_queue *q, struct cluster *c, const struct change *change)
{
    struct file *data = file_ref_for(c, change->node, ROLE_DATA, 0);
    struct place at = {change->node, COORD_NAME_DATA};

    if (change->old_size == 0 && change->node->stat.size > 0) {
        add_creation(q, data, at);
    } else if (change->node->stat.size > 0) {
        add_write(q, data, at);
    } else if (change->old_size > 0) {
        add(q, data, REPLAY_REMOVE, at, (struct place){0});
        add_echoes(q, data, REPLAY_REMOVE);
    }
    file_unref(data);
}

/* The kernel has raised CREATE already if this host has a new file of that name. Whoever has looked
 * since could not read it, and needs another event even if it is empty. */
static void add_arrival(struct replay_queue *q, struct file *file, struct place at)
{
    const struct file *dir = file_find(at.dir, ROLE_NODE, 0);
    const struct file *announced = dir && dir->unborn ? g_tree_lookup(dir->unborn, at.name) : NULL;

    if (!announced || file->node->stat.kind != COORD_FILE)
        add_creation(q, file, at);
    else if (file->node->stat.size > 0 || announced->was_glimpsed)
        add_write(q, file, at);
}

void replay_change(struct replay_queue *q, struct cluster *c, const struct change *change)
{
    struct node *node = change->node;

    if (!change->from.dir && !change->to.dir && !node->files)
        return;
    if (change->kind == CHANGE_WRITTEN && node->stat.kind == COORD_DIRECTORY) {
        if (node->listing == LISTING_COMPLETE)
            add_data_change(q, c, change);
        return;
    }

    struct file *file = file_ref_for(c, node, ROLE_NODE, 0);
    if (change->kind == CHANGE_CREATED) {
        add_arrival(q, file, change->to);
    } else if (change->kind == CHANGE_WRITTEN) {
        add_write(q, file, change->to);
    } else if (change->kind == CHANGE_ATTRIBUTED) {
        add_coalesced(q, file, REPLAY_ATTRIB, change->to);
        add_echoes(q, file, REPLAY_ATTRIB);
    } else if (change->kind == CHANGE_MOVED || change->kind == CHANGE_REMOVED) {
        add_relocation(q, file, change->kind == CHANGE_MOVED ? REPLAY_MOVE : REPLAY_REMOVE, change);
    }
    file_unref(file);
}

void replay_vanished(struct replay_queue *q, struct file *dir, const char *name, struct file *file)
{
    if (node_child(dir->node, name))
        return;
    add(q, file, REPLAY_REMOVE, (struct place){dir->node, name}, (struct place){0});
    add_echoes(q, file, REPLAY_REMOVE);
}

bool replay_moves_entry_since(const struct file *dir, int64_t since_ms)
{
    for (const GList *link = dir->replays.head; link; link = link->next)
        if (replay_reparents(link->data))
            return true;
    return dir->reparented_ms != 0 && dir->reparented_ms >= since_ms;
}

bool replay_will_vacate(const struct replay_queue *q, struct file *dir, const char *name)
{
    for (const struct site *site = replays_find_site(q, dir, name); site; site = site->next) {
        const struct replay *replay = site->replay;
        const struct file *leaver = site == &replay->from ? replay->file : replay->victim;

        if (is_relocation(replay) && leaver && leaver->inodes.length > 0)
            return true;
    }
    return false;
}

/* A removal or a write still means something to those who watch the file itself. Echoes see to the
 * watchers of a regular file. */
static void move_to_limbo(struct replay_queue *q, struct site *site)
{
    struct replay *replay = site->replay;
    const struct file *file = replay->file;

    replays_recall(q, replay);
    site_set(q, site, NULL, NULL);
    replay->by_proxy |= site == &replay->to;
    if (replay->from.dir || replay->to.dir)
        return;
    if (replay->kind == REPLAY_CREATE || replay->kind == REPLAY_MOVE || replay->by_proxy ||
        file_has_versions(file) || (is_directory(file) && !file->node->removed))
        replays_remove(q, replay);
}

void replay_overtake_name(struct replay_queue *q, struct file *dir, const char *name,
                          struct file *told)
{
    struct place at = {dir->node, name};

    for (struct site *site; (site = replays_find_site(q, dir, name));)
        move_to_limbo(q, site);

    /* After an outage, a call's result can come with later changes to its name already in the
     * cache. */
    struct file *actual = file_ref_child(dir, name);
    if (actual != told && told)
        add(q, told, REPLAY_REMOVE, at, (struct place){0})->by_proxy = !told->node->removed;
    if (actual != told && actual && !actual->birth)
        add_creation(q, actual, at);
    file_unref(actual);
}

void replay_overtake_file(struct replay_queue *q, struct file *file, enum replay_kind kind)
{
    if (!file)
        return;
    for (GList *link = file->replays.head; link; link = link->next) {
        struct replay *replay = link->data;

        replays_recall(q, replay);
        replay->by_proxy |= is_relocation(replay) || file->node->removed || is_directory(file);
    }
    replays_remove_echo(q, kind, file->last_found);
}

void replay_overtake_event(struct replay_queue *q, const struct inode *inode, enum replay_kind kind)
{
    struct replay *last = g_queue_peek_tail(&inode->file->replays);

    if (last && last->kind == kind)
        replays_remove(q, last);
    replays_remove_echo(q, kind, inode);
}
