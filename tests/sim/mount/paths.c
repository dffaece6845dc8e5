/* paths.c: the kernel's names, its walks along paths, and the system calls that take a path. No
 * name is trusted without a LOOKUP, and a call that meets ESTALE is made once more. The locks on
 * directories are left out, which only allows more interleavings than Linux does. */
#include "tests/sim/mount/judge.h"

#include <stdio.h>

enum { LINKS_MAX = 4, FILE_MODE = 0644 };

struct entry {
    struct vnode *dir, *vnode; /* Held. */
    char name[NAME_BYTES];
};

/* Where a walk has got to. */
struct trail {
    struct vnode *dir, *found; /* Held, or NULL. */
    struct spot spot;
};

/* A system call, with the trails of its two paths. */
struct path_call {
    struct process *p;
    struct path paths[2];
    struct trail trails[2];
    struct call call;
    int fd;
};

void entries_init(struct client *c)
{
    c->entries = g_array_new(false, false, sizeof(struct entry));
}

static struct entry *entry_at(const struct client *c, unsigned index)
{
    return &g_array_index(c->entries, struct entry, index);
}

static struct entry *find_entry(const struct client *c, const struct trail *trail)
{
    for (unsigned i = 0; i < c->entries->len; i++)
        if (entry_at(c, i)->dir == trail->dir &&
            strcmp(entry_at(c, i)->name, trail->spot.name) == 0)
            return entry_at(c, i);
    return NULL;
}

static void drop_entry(struct client *c, const struct entry *entry)
{
    if (!entry)
        return;
    vnode_unref(c, entry->vnode);
    vnode_unref(c, entry->dir);
    g_array_remove_index_fast(c->entries, (unsigned)(entry - entry_at(c, 0)));
}

/* A directory has one entry, which moves to the name that it was last found under. */
static void add_entry(struct client *c, const struct trail *trail, struct vnode *vnode)
{
    struct entry entry = {.dir = vnode_ref(trail->dir), .vnode = vnode_ref(vnode)};

    drop_entry(c, find_entry(c, trail));
    for (unsigned i = c->entries->len; vnode->type == S_IFDIR && i-- > 0;)
        if (entry_at(c, i)->vnode == vnode)
            drop_entry(c, entry_at(c, i));
    memcpy(entry.name, trail->spot.name, NAME_BYTES);
    g_array_append_val(c->entries, entry);
}

bool entries_evict(struct client *c)
{
    if (c->entries->len == 0)
        return false;
    drop_entry(c, entry_at(c, (unsigned)sim_below(c->host.sim, c->entries->len)));
    return true;
}

static int check_access(struct process *p, struct vnode *vnode)
{
    ssize_t size = vnode_refresh(p, vnode, 0);

    return (int)MIN(size, 0);
}

/* If the kernel has an entry and the mount does not confirm it, the kernel asks a second time. */
static int look_up(struct process *p, struct trail *trail)
{
    struct client *c = p->client;
    const struct entry *entry = find_entry(c, trail);
    struct vnode *known = entry ? vnode_ref(entry->vnode) : NULL;
    uint64_t asked_at = c->attributes_version;
    struct reply reply = channel_call(
        p, (struct call){CALL_LOOKUP, .inode = trail->dir->id, .name = trail->spot.name}, NULL);
    bool is_refuted = known && reply.error != -EINTR && reply.inode != known->id;

    if (is_refuted) {
        if (reply.error == 0)
            channel_forget(c, reply.inode, 1);
        drop_entry(c, find_entry(c, trail));
    } else if (reply.error == 0) {
        trail->found = vnode_of_entry(p, &reply, asked_at);
        add_entry(c, trail, trail->found);
    }
    vnode_unref(c, known);
    if (is_refuted)
        return look_up(p, trail);
    return reply.error == -ENOENT ? 0 : reply.error;
}

static int follow_link(struct process *p, struct trail *trail)
{
    struct buffer target = {0};
    int error =
        channel_call(p, (struct call){CALL_READLINK, .inode = trail->found->id}, &target).error;

    snprintf(trail->spot.name, NAME_BYTES, "%.*s", (int)target.len,
             target.at ? (char *)target.at : "");
    buffer_free(&target);
    vnode_unref(p->client, g_steal_pointer(&trail->found));
    return error;
}

/* A name that is missing is no error: it leaves trail->found NULL. */
static int find_name(struct process *p, struct trail *trail, const char *name, bool follows)
{
    g_strlcpy(trail->spot.name, name, NAME_BYTES);
    for (unsigned links = 0; links < LINKS_MAX; links++) {
        int error = check_access(p, trail->dir);

        if (error == 0)
            error = look_up(p, trail);
        if (error != 0 || !follows || !trail->found || trail->found->type != S_IFLNK)
            return error;
        error = follow_link(p, trail);
        if (error != 0)
            return error;
    }
    return -ELOOP;
}

static int find_directory(struct process *p, struct trail *trail, struct path path)
{
    trail->dir = vnode_ref(vnode_find(p->client, ROOT_VNODE_ID));
    int error = path.dir ? find_name(p, trail, path.dir, !p->is_helper) : 0;

    if (path.dir && error == 0) {
        if (!trail->found || trail->found->type != S_IFDIR)
            return trail->found ? -ENOTDIR : -ENOENT;
        vnode_unref(p->client, trail->dir);
        trail->dir = g_steal_pointer(&trail->found);
    }
    trail->spot.dir = trail->dir->number;
    return error;
}

static int find_path(struct path_call *s, bool follows)
{
    int error = find_directory(s->p, s->trails, s->paths[0]);

    return error != 0 ? error : find_name(s->p, s->trails, s->paths[0].name, follows);
}

static int find_existing(struct path_call *s, bool follows)
{
    int error = find_path(s, follows);

    return error == 0 && !s->trails[0].found ? -ENOENT : error;
}

/* Sends the call about the name that its first trail has reached. */
static struct reply call_by_name(struct path_call *s)
{
    struct trail *trail = s->trails;

    s->call.inode = trail->dir->id;
    s->call.name = trail->spot.name;
    struct reply reply = channel_call(s->p, s->call, NULL);
    if (reply.error == 0)
        vnode_drop_attributes(s->p->client, trail->dir);
    if (reply.kind == REPLY_ENTRY || reply.kind == REPLY_CREATED) {
        trail->found = vnode_of_entry(s->p, &reply, 0);
        add_entry(s->p->client, trail, trail->found);
    }
    return reply;
}

static int run_twice(struct path_call *s, int (*attempt)(struct path_call *s, uint64_t since))
{
    struct client *c = s->p->client;
    int error = -ESTALE;

    process_heed_signals(s->p);
    uint64_t since = oracle_zxid(c->host.sim->oracle);
    for (unsigned walks = 0; walks < 2 && error == -ESTALE; walks++) {
        c->host.sim->tallies[TALLY_SECOND_WALKS] += walks;
        error = attempt(s, since);
        for (size_t i = 0; i < COUNT(s->trails); i++) {
            vnode_unref(c, g_steal_pointer(&s->trails[i].found));
            vnode_unref(c, g_steal_pointer(&s->trails[i].dir));
        }
    }
    if (error == -ESTALE)
        judge_staleness(s->p, since);
    return error;
}

static int attempt_open(struct path_call *s, uint64_t since)
{
    struct process *p = s->p;
    struct trail *trail = s->trails;
    unsigned flags = s->call.flags;
    bool follows = !(flags & O_EXCL) && !p->is_helper;
    int error = flags & O_CREAT ? find_path(s, follows) : find_existing(s, follows);

    if (error == 0 && trail->found)
        error = flags & O_EXCL                  ? -EEXIST
                : trail->found->type != S_IFREG ? -EISDIR
                                                : check_access(p, trail->found);
    if (error != 0)
        return error;
    struct reply reply = trail->found
                             ? channel_call(p,
                                            (struct call){CALL_OPEN, .inode = trail->found->id,
                                                          .flags = flags & ~(unsigned)O_CREAT},
                                            NULL)
                             : call_by_name(s);
    if (reply.error != 0)
        return reply.error;
    s->fd = files_install(p, vnode_ref(trail->found), (int)flags, &reply);
    judge_open(p, p->files[s->fd], since, s->paths[0], &trail->spot);
    return 0;
}

int sys_open(struct process *p, struct path path, int flags, int *fd)
{
    struct path_call s = {
        p, {path}, .call = {CALL_CREATE, .flags = (unsigned)flags, .mode = S_IFREG | FILE_MODE}};

    p->opens_exclusively = flags & O_EXCL;
    int error = run_twice(&s, attempt_open);
    p->opens_exclusively = false;
    *fd = s.fd;
    return error;
}

static int attempt_make(struct path_call *s, uint64_t since)
{
    int error = find_path(s, false);

    if (error == 0)
        error = s->trails[0].found ? -EEXIST : call_by_name(s).error;
    if (error == 0)
        judge_arrival(s->p, since, s->paths[0], &s->trails[0].spot);
    return error;
}

int sys_mkdir(struct process *p, struct path path)
{
    return run_twice(
        &(struct path_call){p, {path}, .call = {CALL_MAKE, .mode = S_IFDIR | ACCESSPERMS}},
        attempt_make);
}

int sys_symlink(struct process *p, const char *target, struct path path)
{
    struct call call = {CALL_MAKE, .mode = S_IFLNK | ACCESSPERMS, .data = bytes_of_text(target)};

    return run_twice(&(struct path_call){p, {path}, .call = call}, attempt_make);
}

static int attempt_remove(struct path_call *s, uint64_t since)
{
    struct trail *trail = s->trails;
    int error = find_existing(s, false);

    if (error != 0)
        return error;
    if ((trail->found->type == S_IFDIR) != (s->call.flags == COORD_ONLY_DIRECTORY))
        return trail->found->type == S_IFDIR ? -EISDIR : -ENOTDIR;
    judge_unlinking(s->p, &trail->spot);
    error = call_by_name(s).error;
    judge_unlinked(s->p);
    if (error == 0) {
        vnode_drop_attributes(s->p->client, trail->found);
        drop_entry(s->p->client, find_entry(s->p->client, trail));
        judge_departure(s->p, since, s->paths[0], &trail->spot, trail->found->number);
    }
    return error;
}

int sys_remove(struct process *p, struct path path, bool is_directory)
{
    struct call call = {CALL_REMOVE,
                        .flags = is_directory ? COORD_ONLY_DIRECTORY : COORD_NOT_DIRECTORY};

    return run_twice(&(struct path_call){p, {path}, .call = call}, attempt_remove);
}

/* The kernel finds both directories before either name. */
static int find_both(struct path_call *s)
{
    int error = 0;

    for (size_t i = 0; error == 0 && i < COUNT(s->trails); i++)
        error = find_directory(s->p, &s->trails[i], s->paths[i]);
    for (size_t i = 0; error == 0 && i < COUNT(s->trails); i++) {
        error = find_name(s->p, &s->trails[i], s->paths[i].name, false);
        if (error == 0 && !s->trails[0].found)
            error = -ENOENT;
    }
    return error;
}

static int attempt_rename(struct path_call *s, uint64_t since)
{
    struct client *c = s->p->client;
    struct trail *from = &s->trails[0], *to = &s->trails[1];
    int error = find_both(s);

    if (error != 0)
        return error;
    if (to->found && s->call.flags & RENAME_NOREPLACE)
        return -EEXIST;
    /* Only reading may trail, and the kernel takes this for a rename onto itself. */
    if (to->found == from->found || spots_equal(&from->spot, &to->spot))
        return 0;
    s->call.to_dir = to->dir->id;
    s->call.to_name = to->spot.name;
    judge_unlinking(s->p, &to->spot);
    error = call_by_name(s).error;
    judge_unlinked(s->p);
    if (error == 0) {
        vnode_drop_attributes(c, to->dir);
        drop_entry(c, find_entry(c, from));
        add_entry(c, to, from->found);
        judge_departure(s->p, since, s->paths[0], &from->spot, from->found->number);
        judge_arrival(s->p, since, s->paths[1], &to->spot);
    }
    return error;
}

int sys_rename(struct process *p, struct path from, struct path to, unsigned flags)
{
    return run_twice(&(struct path_call){p, {from, to}, .call = {CALL_RENAME, .flags = flags}},
                     attempt_rename);
}

/* The kernel takes the size in this reply whatever has happened meanwhile. */
static int attempt_chmod(struct path_call *s, uint64_t since)
{
    struct trail *trail = s->trails;
    int error = find_existing(s, !s->p->is_helper);

    if (error != 0)
        return error;
    s->call.inode = trail->found->id;
    struct reply reply = channel_call(s->p, s->call, NULL);
    if (reply.error == 0) {
        vnode_take_attributes(s->p, trail->found, &reply, 0);
        judge_subject(s->p, since, s->paths[0], &trail->spot, reply.attributes.st_ino);
    }
    return reply.error;
}

int sys_chmod(struct process *p, struct path path, mode_t mode)
{
    struct call call = {
        CALL_SETATTR,
        .attributes = {.flags = mode ? COORD_SET_MODE : COORD_SET_MTIME, .mode = mode}};

    return run_twice(&(struct path_call){p, {path}, .call = call}, attempt_chmod);
}

static int attempt_stat(struct path_call *s, uint64_t since)
{
    int error = find_existing(s, !s->p->is_helper);

    if (error != 0)
        return error;
    struct vnode *found = s->trails[0].found;
    ssize_t size = vnode_refresh(s->p, found, 0);

    if (size >= 0 && found->type == S_IFREG && !s->p->is_helper)
        judge_stat(s->p, since, found->number, (size_t)size);
    return (int)MIN(size, 0);
}

int sys_stat(struct process *p, struct path path)
{
    return run_twice(&(struct path_call){.p = p, .paths = {path}}, attempt_stat);
}
