#include "fs/mount/replay/player.h"
#include "fs/mount/inodes/notes.h"

/* The kernel gives ESTALE when the helper's lookup races with another's for a directory's entry. */
enum { ATTEMPTS_MAX = 100 };

enum { IMMINENT_REPLAYS = 64 };

#define LIMBO COORD_NAME_HELD /* A box of the root: it looks empty, so nobody watches it. */

/* One lookup of the helper's, and what it finds. Has references to both inodes. */
struct cue {
    struct inode *dir;
    char *name;
    struct inode *found;
};

enum reach { REACHED, UNREACHABLE, NOT_YET };

static void clear_cue(void *data)
{
    struct cue *cue = data;

    inode_unref(cue->dir);
    inode_unref(cue->found);
    g_free(cue->name);
}

void player_init(struct player *p, struct replay_queue *queue, struct inode *root)
{
    *p = (struct player){queue, root, .script = g_array_new(FALSE, FALSE, sizeof(struct cue))};
    g_array_set_clear_func(p->script, clear_cue);
}

static void set_on_stage(const struct player *p, const struct inode *inode, bool is_on_stage)
{
    if (!inode)
        return;
    inode->file->is_on_stage = is_on_stage;
    if (inode->file->reparented_ms == INT64_MAX)
        replays_note_reparented(p->queue, inode->file);
    note_node(inode->file->cluster, inode->file->node);
}

static void end_script(struct player *p)
{
    g_array_set_size(p->script, 0);
    set_on_stage(p, p->actor, false);
    set_on_stage(p, p->victim, false);
    inode_assign(&p->actor, NULL);
    inode_assign(&p->victim, NULL);
}

void player_destroy(struct player *p)
{
    end_script(p);
    g_array_unref(p->script);
}

/* Takes over the caller's reference to `found`, and returns the directory's inode id. */
static uint64_t add_cue(struct player *p, struct file *dir, const char *name, struct inode *found)
{
    struct cue cue = {inode_ref_common(p->root->table, dir), g_strdup(name), found};

    g_array_append_val(p->script, cue);
    return cue.dir->id;
}

/* Where watchers believe a directory is: where its next rename or removal starts. */
static struct place told_place(const struct file *dir)
{
    for (const GList *link = dir->replays.head; link; link = link->next) {
        const struct replay *replay = link->data;

        if (replay->from.dir && !replay->by_proxy)
            return (struct place){replay->from.dir->node, replay->from.name};
    }
    return (struct place){dir->node->parent, dir->node->name};
}

/* Prepends the directory's path, and adds the cues for it. */
static enum reach script_directory(struct player *p, struct file *dir, GString *path)
{
    for (unsigned depth = 0; dir != p->root->file; depth++) {
        struct place place = told_place(dir);

        if (!place.dir) /* A directory that a node has moved into is placed by its listing. */
            return !dir->node->removed && dir->node->query ? NOT_YET : UNREACHABLE;
        if (depth == COORD_PATH_DEPTH_MAX)
            return UNREACHABLE;
        struct file *parent = file_ref_for(dir->cluster, place.dir, ROLE_NODE, 0);
        add_cue(p, parent, place.name, inode_ref_common(p->root->table, dir));
        file_unref(parent);
        g_string_prepend(g_string_prepend_c(path, '/'), place.name);
        dir = parent;
    }
    return REACHED;
}

/* Puts the site's path in `out`, and has its lookup find `found`, which may be NULL. */
static enum reach script_site(struct player *p, const struct site *site, const char *limbo_name,
                              struct inode *found, char *out, uint64_t *dir_id)
{
    g_autoptr(GString) path = g_string_new(site->name);
    enum reach reach = site->dir ? script_directory(p, site->dir, path) : UNREACHABLE;
    struct file *root = p->root->file;

    if (reach == REACHED)
        *dir_id = add_cue(p, site->dir, site->name, inode_ref(found));
    if (reach == UNREACHABLE) {
        struct file *limbo = file_ref_for(root->cluster, root->node, ROLE_BOX, BOX_HELD);

        add_cue(p, root, LIMBO, inode_ref_common(p->root->table, limbo));
        *dir_id = add_cue(p, limbo, limbo_name, inode_ref(found));
        file_unref(limbo);
        g_string_printf(path, LIMBO "/%s", limbo_name);
    }
    g_strlcpy(out, path->str, ORDER_PATH_BYTES_MAX);
    return reach;
}

/* The inode that the kernel has under the file's name costs the fewest calls, and is most often the
 * one that is watched. */
static struct inode *ref_named_inode(const struct player *p, struct file *file)
{
    if (!file->last_found)
        return file->last_found = inode_ref_common(p->root->table, file);
    return inode_ref(file->last_found);
}

/* Chooses the inodes that the replay acts on. Returns false if the replay is an echo for an inode
 * that the kernel has forgotten. */
static bool choose_inodes(struct player *p, const struct replay *replay)
{
    struct inodes *table = p->root->table;

    if (replay->echo_inode != 0)
        p->actor = inode_ref(inode_find(table, replay->echo_inode));
    else if (replay->by_proxy && replay->file->role == ROLE_NODE)
        p->actor = inode_new(table, replay->file);
    else
        p->actor = ref_named_inode(p, replay->file);
    if (replay->kind == REPLAY_MOVE && replay->victim)
        p->victim = ref_named_inode(p, replay->victim);
    return replay->echo_inode == 0 || (p->actor && p->actor->lookups > 0);
}

/* Returns the length of the order; 0 if it cannot be made; -1 to try again later. */
static ssize_t write_order(struct player *p, const struct replay *replay, struct order *order)
{
    const struct file *file = replay->file;
    enum reach reach = REACHED, last = REACHED;

    order->kind = replay->kind;
    order->type = file_mode(file) & S_IFMT;
    order->written = replay->written;
    order->dirs[0] = order->dirs[1] = 0;
    if (p->actor == p->root)
        g_strlcpy(order->paths, ".", ORDER_PATH_BYTES_MAX);
    else if (replay->kind == REPLAY_CREATE)
        last = script_site(p, &replay->to, "to", NULL, order->paths, &order->dirs[0]);
    else
        last = script_site(p, &replay->from, "from", p->actor, order->paths, &order->dirs[0]);

    char *to = order->paths + strlen(order->paths) + 1;
    *to = '\0';
    if (replay->kind == REPLAY_MOVE) {
        reach = last;
        last = script_site(p, &replay->to, "to", p->victim, to, &order->dirs[1]);
    }
    if (reach == NOT_YET || last == NOT_YET)
        return -1;
    /* A directory has one entry in the kernel, which must not be left in limbo while it lives. */
    if (last == UNREACHABLE && p->actor == file->common && order->type == S_IFDIR &&
        !file->node->removed)
        return 0;
    order->ends_in_limbo = last == UNREACHABLE && replay->kind != REPLAY_REMOVE;
    return to + strlen(to) + 1 - (char *)order;
}

/* The kernel judges a rename by its own entries, which local lookups have moved ahead of the
 * replays, and may refuse it. Stand-ins that come from limbo, or go there, it cannot refuse. */
static void simplify(struct replay_queue *q, struct replay *replay)
{
    if (replay->from.dir && replay->to.dir) {
        struct replay *leaving = replays_add_first(q, REPLAY_MOVE, replay->file);

        site_set(q, &leaving->from, replay->from.dir, replay->from.name);
        site_set(q, &replay->from, NULL, NULL);
        leaving->by_proxy = true;
    } else if (replay->echo_inode != 0 ||
               (replay->by_proxy && (!replay->victim || replay->kind == REPLAY_REMOVE))) {
        replays_remove(q, replay);
        return;
    } else if (replay->by_proxy) {
        replay_set_victim(replay, NULL);
    }
    replay->by_proxy = true;
    replay->attempts = 0;
}

void player_advance(struct player *p)
{
    static struct order order;
    struct host *host = p->root->file->cluster->host;

    for (struct replay *next;
         !p->is_busy && !p->is_paused && (next = g_queue_peek_head(&p->queue->all));) {
        ssize_t len = choose_inodes(p, next) ? write_order(p, next, &order) : 0;

        if (len > 0 && host->send_order(host, &order, (size_t)len)) {
            p->queue->running = next;
            p->is_busy = true;
            return;
        }
        end_script(p);
        if (len != 0)
            return;
        simplify(p->queue, next);
    }
}

void player_finish(struct player *p, int error)
{
    struct replay *failed = g_steal_pointer(&p->queue->running);

    if (failed && (error != ESTALE || ++failed->attempts == ATTEMPTS_MAX))
        simplify(p->queue, failed);
    end_script(p);
    p->is_busy = false;
    waitlist_wake(&p->done);
}

bool player_moves_directory(const struct player *p)
{
    const GList *link = p->queue->all.head;

    for (unsigned i = 0; link && i < IMMINENT_REPLAYS; i++, link = link->next)
        if (replay_reparents(link->data))
            return true;
    return p->actor && p->actor->file->reparented_ms == INT64_MAX;
}

struct inode *player_find(const struct player *p, const struct inode *dir, const char *name)
{
    for (unsigned i = p->queue->running ? p->script->len : 0; i-- > 0;) {
        const struct cue *cue = &g_array_index(p->script, struct cue, i);

        if (cue->dir == dir && strcmp(cue->name, name) == 0)
            return cue->found;
    }
    return NULL;
}

struct inode *player_commit(struct player *p)
{
    struct replay *replay = p->queue->running;

    if (!replay)
        return NULL;
    enum replay_kind kind = replay->kind;

    set_on_stage(p, p->actor, true);
    set_on_stage(p, p->victim, true);
    replays_remove(p->queue, replay);
    replays_remove_echo(p->queue, kind, p->actor);
    replays_remove_echo(p->queue, REPLAY_REMOVE, p->victim);
    return p->actor;
}
