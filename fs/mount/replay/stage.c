/* stage.c: runs one replay. It works out the paths as watchers last heard them, sends them to the
 * helper, and answers the helper's calls from that script instead of from the cache. */
#include "fs/mount/replay/helper.h"
#include "fs/mount/replay/replay.h"

#include <sys/socket.h>

/* The kernel gives ESTALE when the helper's lookup races with another's for a directory's entry. */
enum { ATTEMPTS_MAX = 100 };

#define LIMBO COORD_NAME_HELD /* A box of the root: it looks empty, so nobody watches it. */

/* A lookup that succeeds. Both inodes are held. */
struct cue {
    struct inode *dir;
    char *name;
    struct inode *found;
};

enum reach { REACHED, UNREACHABLE, NOT_YET };

static void clear_cue(void *data)
{
    struct cue *cue = data;

    inode_release(cue->dir);
    inode_release(cue->found);
    g_free(cue->name);
}

static void add_cue(struct replays *q, struct inode *dir, const char *name, struct inode *found)
{
    struct cue cue = {inode_hold(dir), g_strdup(name), inode_hold(found)};

    g_array_append_val(q->script, cue);
}

/* Where watchers believe a directory is: where its next rename or removal starts. */
static struct place told_place(const struct inode *dir)
{
    for (const GList *link = dir->replays.head; link; link = link->next) {
        const struct replay *replay = link->data;

        if (replay->from.dir && !replay->by_proxy)
            return (struct place){replay->from.dir->node, replay->from.name};
    }
    return (struct place){dir->node->parent, dir->node->name};
}

/* Prepends the directory's path, and adds the cues for it. */
static enum reach script_directory(struct mount *m, struct inode *dir, GString *path)
{
    for (unsigned depth = 0; dir != m->root; depth++) {
        struct place place = told_place(dir);

        if (!place.dir) /* A directory that a node has moved into is placed by its listing. */
            return !dir->node->removed && dir->node->query ? NOT_YET : UNREACHABLE;
        if (depth == COORD_PATH_DEPTH_MAX)
            return UNREACHABLE;
        struct inode *parent = inode_hold_for(m, place.dir, ROLE_NODE, 0);
        add_cue(&m->replays, parent, place.name, dir);
        inode_release(parent);
        g_string_prepend(g_string_prepend_c(path, '/'), place.name);
        dir = parent;
    }
    return REACHED;
}

/* Puts the site's path in `out`, and has its lookup find `found`, unless that is NULL. */
static enum reach script_site(struct mount *m, const struct site *site, const char *limbo_name,
                              struct inode *found, char *out, uint64_t *dir_id)
{
    g_autoptr(GString) path = g_string_new(site->name);
    enum reach reach = site->dir ? script_directory(m, site->dir, path) : UNREACHABLE;

    *dir_id = reach == REACHED ? inode_id(site->dir) : 0;
    if (reach == REACHED && found)
        add_cue(&m->replays, site->dir, site->name, found);
    if (reach == UNREACHABLE) {
        struct inode *limbo = inode_hold_for(m, m->root->node, ROLE_BOX, BOX_HELD);

        add_cue(&m->replays, m->root, LIMBO, limbo);
        if (found)
            add_cue(&m->replays, limbo, limbo_name, found);
        inode_release(limbo);
        g_string_printf(path, LIMBO "/%s", limbo_name);
    }
    g_strlcpy(out, path->str, ORDER_PATH_BYTES_MAX);
    return reach;
}

static void end_script(struct replays *q)
{
    g_array_set_size(q->script, 0);
    inode_release(g_steal_pointer(&q->actor));
}

static void cast(struct replays *q, const struct replay *replay)
{
    struct inode *inode = replay->inode;

    if (!q->script) {
        q->script = g_array_new(FALSE, FALSE, sizeof(struct cue));
        g_array_set_clear_func(q->script, clear_cue);
    }
    q->actor = replay->by_proxy && inode->role == ROLE_NODE
                   ? inode_new_alias(inode->mount, inode->node)
                   : inode_hold(inode);
}

/* Returns the length of the order; 0 if it cannot be made; -1 to try again later. */
static ssize_t write_order(struct mount *m, const struct replay *replay, struct order *order)
{
    struct inode *actor = m->replays.actor;
    enum reach reach = REACHED, last = REACHED;

    order->kind = replay->kind;
    order->type = inode_stat(actor, 0).st_mode & S_IFMT;
    order->written = replay->written;
    if (actor == m->root)
        g_strlcpy(order->paths, ".", ORDER_PATH_BYTES_MAX);
    else if (replay->kind == REPLAY_CREATE)
        last = script_site(m, &replay->to, "to", NULL, order->paths, &order->dirs[0]);
    else
        last = script_site(m, &replay->from, "from", actor, order->paths, &order->dirs[0]);

    char *to = order->paths + strlen(order->paths) + 1;
    *to = '\0';
    if (replay->kind == REPLAY_MOVE) {
        reach = last;
        last = script_site(m, &replay->to, "to", replay->victim, to, &order->dirs[1]);
    }
    if (reach == NOT_YET || last == NOT_YET)
        return -1;
    /* A directory has one entry in the kernel, which must not be left in limbo while it lives. */
    if (last == UNREACHABLE && actor == replay->inode && order->type == S_IFDIR &&
        !actor->node->removed)
        return 0;
    return to + strlen(to) + 1 - (char *)order;
}

/* The kernel judges a rename by its own entries, which local lookups have moved ahead of the
 * replays, and may refuse it. Stand-ins that come from limbo, or go there, it cannot refuse. */
static void simplify(struct replays *q, struct replay *replay)
{
    if (replay->from.dir && replay->to.dir) {
        struct replay *leaving = replays_add_first(q, REPLAY_MOVE, replay->inode);

        site_set(q, &leaving->from, replay->from.dir, replay->from.name);
        site_set(q, &replay->from, NULL, NULL);
        leaving->by_proxy = true;
    } else if (replay->by_proxy && (!replay->victim || replay->kind == REPLAY_REMOVE)) {
        replays_remove(q, replay);
        return;
    } else if (replay->by_proxy) {
        replay_set_victim(replay, NULL);
    }
    replay->by_proxy = true;
    replay->attempts = 0;
}

void replay_advance(struct mount *m)
{
    static struct order order;
    struct replays *q = &m->replays;

    for (struct replay *next; q->helper.pid && !q->busy && (next = g_queue_peek_head(&q->queue));) {
        cast(q, next);
        ssize_t len = write_order(m, next, &order);

        if (len > 0) {
            send(q->helper.socket, &order, (size_t)len, MSG_NOSIGNAL);
            q->running = next;
            q->busy = true;
            return;
        }
        end_script(q);
        if (len < 0)
            return;
        simplify(q, next);
    }
}

bool replay_receive(struct mount *m)
{
    struct replays *q = &m->replays;
    int error;
    bool alive = recv(q->helper.socket, &error, sizeof error, MSG_DONTWAIT) > 0;

    thread_seen(m, q->helper.pid);
    if (q->running && alive && (error != ESTALE || ++q->running->attempts == ATTEMPTS_MAX))
        simplify(q, q->running);
    if (q->busy)
        end_script(q);
    q->running = NULL;
    q->busy = false;
    return alive;
}

void replay_lookup(struct request *r)
{
    const struct replays *q = &r->mount->replays;

    for (unsigned i = q->running ? q->script->len : 0; i-- > 0;) {
        const struct cue *cue = &g_array_index(q->script, struct cue, i);

        if (cue->dir == r->inode && strcmp(cue->name, r->name) == 0) {
            request_reply_entry(r, cue->found);
            return;
        }
    }
    request_reply(r, -ENOENT);
}

/* The call that raises the events: once it is answered, they cannot be stopped. */
static bool commit_to_replay(struct request *r)
{
    struct replays *q = &r->mount->replays;

    if (!q->running) {
        request_reply(r, -ENOENT);
        return false;
    }
    replays_remove(q, q->running);
    return true;
}

void replay_make(struct request *r)
{
    if (commit_to_replay(r))
        request_reply_entry(r, r->mount->replays.actor);
}

void replay_create(struct request *r)
{
    if (!commit_to_replay(r))
        return;
    struct fuse_entry_param entry = paging_new_entry(r, r->mount->replays.actor);

    r->file.keep_cache = r->file.noflush = 1;
    fuse_reply_create(r->fuse, &entry, &r->file);
    request_end(r);
}

void replay_open(struct request *r)
{
    if (!commit_to_replay(r))
        return;
    r->file.keep_cache = r->file.noflush = 1;
    fuse_reply_open(r->fuse, &r->file);
    request_end(r);
}

void replay_set_times(struct request *r)
{
    struct replays *q = &r->mount->replays;

    if (q->running)
        replays_remove(q, q->running);
    paging_reply_changed(r);
}

void replay_unlink(struct request *r)
{
    if (commit_to_replay(r))
        request_reply(r, 0);
}
