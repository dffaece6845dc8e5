/* access.c: the checks of owners and modes, for the mount of an ordinary user. On root's mounts the
 * kernel makes them. Here it cannot, since it would make them for the replay helper too, which must
 * raise events in directories that the user may only read. */
#include "fs/mount/calls/steps.h"

#include <coord/permissions.h>
#include <fcntl.h>
#include <unistd.h>

enum { OPEN_FOR_EXEC = 040 }; /* The kernel's FMODE_EXEC, among the flags of an open. */

static bool is_in_group(const struct request *r, uint32_t gid)
{
    uint32_t groups[COORD_GROUPS_MAX];

    return gid == r->call.caller.gid ||
           coord_in_groups(gid, groups, request_caller(r, groups).group_count);
}

/* Finding the caller's groups takes a look at /proc, which only some modes need. */
static int need(const struct request *r, const struct file *file, int want)
{
    struct coord_stat stat = file->node->stat;
    uid_t uid = r->call.caller.uid;

    stat.mode = file_mode(file) & ALLPERMS;
    bool as_member = coord_stat_permits(&stat, uid, &stat.gid, 1, want);
    bool as_other = coord_stat_permits(&stat, uid, NULL, 0, want);

    if (want & W_OK && r->mount->options.is_read_only)
        return -EROFS;
    return (as_member != as_other && is_in_group(r, stat.gid) ? as_member : as_other) ? 0 : -EACCES;
}

static int wanted_by_open(unsigned flags)
{
    if (flags & OPEN_FOR_EXEC)
        return X_OK;
    return (open_writes((int)flags) ? W_OK : 0) | ((flags & O_ACCMODE) != O_WRONLY ? R_OK : 0);
}

static int check_attributes(struct request *r)
{
    struct attribute_change *to = &r->call.attributes;
    const struct coord_stat *stat = &r->file->node->stat;
    bool owns = stat->uid == r->call.caller.uid;
    uint32_t gid = to->flags & COORD_SET_GID ? to->gid : stat->gid;

    if (r->mount->options.is_read_only)
        return -EROFS;
    if (r->call.resizes)
        return r->handle ? 0 : need(r, r->file, W_OK);
    if (!owns)
        return to->flags == 0 ? 0 : to->is_touch ? need(r, r->file, W_OK) : -EPERM;
    if ((to->flags & COORD_SET_UID && to->uid != stat->uid) ||
        (gid != stat->gid && !is_in_group(r, gid)))
        return -EPERM;
    if (to->flags & COORD_SET_MODE && to->mode & S_ISGID && !is_in_group(r, gid))
        to->mode &= ~(uint32_t)S_ISGID;
    return 0;
}

static int check_removal(const struct request *r, const struct file *dir, const char *name)
{
    const struct node *node = node_child(dir->node, name);
    const struct coord_stat *stat = &dir->node->stat;
    int error = need(r, dir, W_OK | X_OK);

    if (error == 0 && node &&
        !coord_sticky_permits(stat->mode, stat->uid, node->stat.uid, r->call.caller.uid))
        return -EPERM;
    return error;
}

static int check_rename(const struct request *r)
{
    struct file *moved = file_ref_child(r->file, r->call.name);
    int error = check_removal(r, r->file, r->call.name);

    if (error == 0)
        error = check_removal(r, r->to_dir->file, r->call.to_name);
    /* A directory that gets another parent has its ".." rewritten. */
    if (error == 0 && moved && S_ISDIR(file_mode(moved)) && r->to_dir->file != r->file)
        error = need(r, moved, W_OK);
    file_unref(moved);
    return error;
}

int access_refusal(struct request *r)
{
    const struct file *file = r->inode->file;

    r->file = r->inode->file;
    switch (r->call.kind) {
    case CALL_LOOKUP:
        return need(r, file, X_OK);
    case CALL_ACCESS:
        return need(r, file, (int)r->call.flags);
    case CALL_OPEN:
        return need(r, file, wanted_by_open(r->call.flags));
    case CALL_GETXATTR:
        return need(r, file, R_OK);
    case CALL_SETATTR:
        return check_attributes(r);
    case CALL_MAKE:
    case CALL_CREATE:
        return need(r, file, W_OK | X_OK);
    case CALL_REMOVE:
        return check_removal(r, file, r->call.name);
    case CALL_RENAME:
        return check_rename(r);
    default:
        return 0;
    }
}

void call_access(struct request *r)
{
    request_reply(r, 0);
}
