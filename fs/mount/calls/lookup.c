/* lookup.c: finds names in the cache, and decides which inode of a file each caller gets. The
 * kernel keeps no names: dropping one needs its directory's lock, which a waiting caller may hold.
 */
#include "fs/mount/calls/steps.h"
#include "fs/mount/inodes/read_ahead.h"

enum { GIVE_WAY_MS_MAX = 100 };

/* A lookup that finds a directory under a new parent has the kernel move its entry there. That
 * fails with ESTALE while the helper is in a rename, and a system call tries only twice. So before
 * its last try a thread lets the helper finish. It may hold a lock that the helper needs, so the
 * wait has a limit. */
bool give_way(struct request *r)
{
    struct mount *m = r->mount;
    struct walk *walk = walk_find(&m->walks, r->call.caller.thread);
    int64_t until_ms = r->began_ms + GIVE_WAY_MS_MAX;

    if (!walk || !walk->gives_way)
        return true;
    /* A second lookup in one directory is most likely made under that directory's lock. */
    if (r->call.kind == CALL_LOOKUP && walk->last.dir == r->inode->id)
        return true;
    if (walk_ends_at(walk, r->inode) || !player_moves_directory(&m->player) ||
        cluster_now_ms(&m->cluster) >= until_ms || m->cluster.is_stopped) {
        walk->gives_way = false;
        return true;
    }
    waiter_wait(&r->waiter, &m->player.done);
    waiter_wait_until(&r->waiter, until_ms);
    return false;
}

struct reply entry_reply(const struct request *r, enum reply_kind kind, struct inode *inode)
{
    inode_note_found(inode, r->call.caller.thread);
    return (struct reply){kind, .inode = inode->id, .attributes = inode_stat(inode),
                          .is_cacheable =
                              r->call.kind == CALL_LOOKUP && attributes_are_cacheable(r, inode)};
}

void reply_found(struct request *r, struct inode *owned)
{
    struct reply reply =
        owned ? entry_reply(r, REPLY_ENTRY, owned) : (struct reply){.error = -ENOENT};
    struct walk *walk = walk_of(&r->mount->walks, r->call.caller.thread);

    walk_note_lookup(walk, r->inode, r->call.name, owned);
    if (walk && owned && S_ISDIR(file_mode(owned->file)) && owned->file->replays.length > 0)
        walk->gives_way = true;
    inode_unref(owned);
    request_send(r, &reply);
}

/* An open that is on its second walk cannot be given a third, so all that it needs is kept for it
 * now. A new file does not exist for readers, but the kernel may go on to create it. */
static void find_for_retry(struct request *r, struct walk *walk, struct file *file)
{
    struct mount *m = r->mount;
    int fetched =
        walk->retry.needs_bytes && !file->birth ? mirror_fetch(&m->cluster.mirror, file->node) : 0;

    if (file->birth && walk->retry.only_reads) {
        reply_found(r, NULL);
    } else if (request_await(r, fetched)) {
        if (!walk->own || walk->own->file != file || !inode_is_present(walk->own))
            walk_set_own(walk, inode_new(&m->inodes, file));
        reply_found(r, inode_ref(walk->own));
    }
}

static void find_version(struct request *r, struct file *file)
{
    struct walk *walk = walk_find(&r->mount->walks, r->call.caller.thread);
    const struct draft *draft = own_draft(r, file);
    bool reopens = walk_is_retry(walk) && walk->retry.opens;

    if (draft && draft->is_shown && !draft->boxes && (!reopens || walk->retry.only_reads)) {
        reply_found(r, inode_ref(draft->inode));
        return;
    }
    file->was_glimpsed |= draft_next_dirty(file, NULL) != NULL;
    if (reopens)
        find_for_retry(r, walk, file);
    else
        reply_found(r, inode_ref_common(&r->mount->inodes, file));
}

/* If rename(2) finds one inode under both names, the kernel reports success without asking us. That
 * must not happen because another host has made the same rename between the two lookups. */
static bool keep_names_apart(struct request *r, const struct file *file)
{
    struct mount *m = r->mount;
    struct walk *walk = walk_find(&m->walks, r->call.caller.thread);
    struct inode *earlier =
        inode_find(&m->inodes, walk_found_elsewhere(walk, r->inode, r->call.name));

    if (!earlier || earlier->file != file)
        return true;
    if (!S_ISDIR(file_mode(file))) {
        inode_retire(earlier);
        return true;
    }
    /* A directory has only one inode, so the kernel must look for the old name again. If the
     * directory is only on the way, the kernel repeats this lookup, which then succeeds. An error
     * for a name that the kernel had only makes it ask again, so then it takes two. */
    if (!request_inspect(r))
        return false;
    if (!r->inspection->renames)
        return true;
    walk_note_refusal(walk, r->inode, r->call.name,
                      walk_has_missed(walk, r->inode, r->call.name) ||
                          !replay_will_vacate(&m->replays, r->file, r->call.name));
    request_reply(r, -ESTALE);
    return false;
}

/* Takes over the caller's reference to the file, which is NULL if the name is missing. */
static void find_inode(struct request *r, struct file *owned)
{
    struct mount *m = r->mount;

    file_assign(&r->subject, owned);
    if (!owned)
        reply_found(r, NULL);
    else if (!await_late_drafts(r, owned) || !keep_names_apart(r, owned))
        return;
    else if (file_has_versions(owned))
        find_version(r, owned);
    /* A directory is listed before the kernel has it, since from then on it can be watched. */
    else if (owned->role != ROLE_NODE || !S_ISDIR(file_mode(owned)) ||
             (path_review_trail(r) && request_await(r, load_and_read_ahead(owned))))
        reply_found(r, inode_ref_common(&m->inodes, owned));
}

static void find_special(struct request *r, enum role role, unsigned boxes)
{
    find_inode(r, file_ref_for(&r->mount->cluster, r->file->node, role, boxes));
}

/* An empty @data can be read, but `cp -a` and tar must be able to create it. */
static void find_data(struct request *r)
{
    bool is_empty = r->file->node->stat.size == 0;

    if (is_empty && !request_inspect(r))
        return;
    if (is_empty && r->inspection->opens_exclusively)
        reply_found(r, NULL);
    else
        find_special(r, ROLE_DATA, 0);
}

/* A retry that has had its answer may be asking again, or the kernel may have refused it long ago,
 * and this is a new call. Catching up makes the answer right for both. */
static void find_child(struct request *r)
{
    const struct walk *walk = walk_find(&r->mount->walks, r->call.caller.thread);
    bool was_answered =
        walk_has_found(walk, r->inode, r->call.name) ||
        (walk_has_missed(walk, r->inode, r->call.name) && node_child(r->file->node, r->call.name));

    if (walk_is_fresh(walk) && was_answered && !request_catch_up(r))
        return;
    struct file *child = file_ref_child(r->file, r->call.name);

    if (!child && strcmp(r->call.name, COORD_NAME_AT) == 0)
        past_find_gate(r);
    else
        find_inode(r, child);
}

void call_lookup(struct request *r)
{
    const struct file *dir = r->file;
    const char *name = r->call.name;
    unsigned box = box_named(name);

    if (strcmp(name, COORD_NAME_STATUS) == 0 && dir->role == ROLE_NODE)
        find_special(r, ROLE_STATUS, 0);
    else if (!give_way(r) || !request_may_read(r))
        return;
    else if (strlen(name) > COORD_NAME_BYTES_MAX)
        request_reply(r, -ENAMETOOLONG);
    else if (box && !(dir->boxes & box) && !dir->node->removed)
        find_special(r, ROLE_BOX, dir->boxes | box);
    else if (dir->role != ROLE_NODE || dir->node->removed)
        reply_found(r, NULL);
    else if (strcmp(name, COORD_NAME_DATA) == 0)
        find_data(r);
    else if (request_await(r, mirror_list(&r->mount->cluster.mirror, dir->node)))
        find_child(r);
}

void call_readlink(struct request *r)
{
    if (!request_may_read(r))
        return;
    walk_note_link(walk_find(&r->mount->walks, r->call.caller.thread));
    request_reply_bytes(r, buffer_bytes(&r->file->node->value->bytes));
}
