#include "fs/mount/kernel/operations.h"
#include "fs/mount/inodes/inode.h"

#include <sys/file.h>

static bool is_from_helper(fuse_req_t fuse)
{
    const struct daemon *d = fuse_req_userdata(fuse);

    return d->helper.pid != 0 && fuse_req_ctx(fuse)->pid == d->helper.pid;
}

/* `file` is NULL for a call that names no open file. */
static void pass(fuse_req_t fuse, fuse_ino_t inode, const struct fuse_file_info *file,
                 struct call call)
{
    const struct fuse_ctx *caller = fuse_req_ctx(fuse);
    const struct daemon *d = fuse_req_userdata(fuse);

    call.token = fuse;
    call.caller = (struct caller){caller->pid, caller->uid, caller->gid};
    call.is_replay = is_from_helper(fuse);
    call.inode = inode;
    call.handle = file ? file->fh : 0;
    if (ledger_knows_stray(&d->ledger, caller->pid, true) && !call.is_replay)
        fuse_reply_err(fuse, ENOTCONN);
    else
        mount_call(d->mount, &call);
}

static void on_init(void *daemon, struct fuse_conn_info *connection)
{
    ((struct daemon *)daemon)->is_greeting = true;
    connection->max_read = READ_BYTES_MAX;
    /* AUTO_INVAL_DATA has the kernel check its attributes before each read from its pages. */
    connection->want = connection->capable &
                       (FUSE_CAP_ATOMIC_O_TRUNC | FUSE_CAP_FLOCK_LOCKS | FUSE_CAP_POSIX_LOCKS |
                        FUSE_CAP_IOCTL_DIR | FUSE_CAP_PARALLEL_DIROPS | FUSE_CAP_AUTO_INVAL_DATA);
    connection->max_write = COORD_DATA_BYTES_MAX;
    /* A RELEASE that is delayed would let later calls overtake it. */
    connection->max_background = connection->congestion_threshold = UINT16_MAX;
}

static void on_lookup(fuse_req_t fuse, fuse_ino_t dir, const char *name)
{
    pass(fuse, dir, NULL, (struct call){CALL_LOOKUP, .name = name});
}

static void on_forget(fuse_req_t fuse, fuse_ino_t inode, uint64_t lookups)
{
    mount_forget(((struct daemon *)fuse_req_userdata(fuse))->mount, inode, lookups);
    fuse_reply_none(fuse);
}

static void on_getattr(fuse_req_t fuse, fuse_ino_t inode, struct fuse_file_info *file)
{
    pass(fuse, inode, file, (struct call){.kind = CALL_GETATTR});
}

static void on_setattr(fuse_req_t fuse, fuse_ino_t inode, struct stat *to, int which,
                       struct fuse_file_info *file)
{
    int64_t now_ns = clock_wall_ns();
    struct attribute_change change = {
        .flags = (which & FUSE_SET_ATTR_MODE ? COORD_SET_MODE : 0U) |
                 (which & FUSE_SET_ATTR_UID ? COORD_SET_UID : 0U) |
                 (which & FUSE_SET_ATTR_GID ? COORD_SET_GID : 0U) |
                 (which & FUSE_SET_ATTR_ATIME ? COORD_SET_ATIME : 0U) |
                 (which & FUSE_SET_ATTR_MTIME ? COORD_SET_MTIME : 0U),
        .mode = to->st_mode,
        .uid = to->st_uid,
        .gid = to->st_gid,
        .atime_ns = which & FUSE_SET_ATTR_ATIME_NOW ? now_ns : timespec_ns(to->st_atim),
        .mtime_ns = which & FUSE_SET_ATTR_MTIME_NOW ? now_ns : timespec_ns(to->st_mtim),
        .is_touch =
            (which & ~FUSE_SET_ATTR_CTIME) == (FUSE_SET_ATTR_ATIME | FUSE_SET_ATTR_ATIME_NOW |
                                               FUSE_SET_ATTR_MTIME | FUSE_SET_ATTR_MTIME_NOW),
    };

    pass(fuse, inode, file,
         (struct call){CALL_SETATTR, .attributes = change, .resizes = which & FUSE_SET_ATTR_SIZE,
                       .size = (size_t)to->st_size});
}

static void on_readlink(fuse_req_t fuse, fuse_ino_t inode)
{
    pass(fuse, inode, NULL, (struct call){.kind = CALL_READLINK});
}

static void on_mknod(fuse_req_t fuse, fuse_ino_t dir, const char *name, mode_t mode, dev_t device)
{
    (void)device;
    pass(fuse, dir, NULL, (struct call){CALL_MAKE, .name = name, .mode = mode});
}

static void on_mkdir(fuse_req_t fuse, fuse_ino_t dir, const char *name, mode_t mode)
{
    on_mknod(fuse, dir, name, S_IFDIR | mode, 0);
}

static void on_symlink(fuse_req_t fuse, const char *target, fuse_ino_t dir, const char *name)
{
    pass(fuse, dir, NULL,
         (struct call){CALL_MAKE, .name = name, .mode = S_IFLNK | ACCESSPERMS,
                       .data = bytes_of_text(target)});
}

static void on_link(fuse_req_t fuse, fuse_ino_t inode, fuse_ino_t dir, const char *name)
{
    (void)inode, (void)dir, (void)name;
    fuse_reply_err(fuse, EPERM);
}

static void on_unlink(fuse_req_t fuse, fuse_ino_t dir, const char *name)
{
    pass(fuse, dir, NULL, (struct call){CALL_REMOVE, .name = name, .flags = COORD_NOT_DIRECTORY});
}

static void on_rmdir(fuse_req_t fuse, fuse_ino_t dir, const char *name)
{
    pass(fuse, dir, NULL, (struct call){CALL_REMOVE, .name = name, .flags = COORD_ONLY_DIRECTORY});
}

static void on_rename(fuse_req_t fuse, fuse_ino_t dir, const char *name, fuse_ino_t to_dir,
                      const char *to_name, unsigned flags)
{
    pass(fuse, dir, NULL,
         (struct call){CALL_RENAME, .name = name, .to_dir = to_dir, .to_name = to_name,
                       .flags = flags});
}

static void on_create(fuse_req_t fuse, fuse_ino_t dir, const char *name, mode_t mode,
                      struct fuse_file_info *file)
{
    pass(fuse, dir, NULL,
         (struct call){CALL_CREATE, .name = name, .mode = mode, .flags = (unsigned)file->flags});
}

static void on_open(fuse_req_t fuse, fuse_ino_t inode, struct fuse_file_info *file)
{
    pass(fuse, inode, NULL, (struct call){CALL_OPEN, .flags = (unsigned)file->flags});
}

/* The kernel names the caller only for read(2). */
static void on_read(fuse_req_t fuse, fuse_ino_t inode, size_t size, off_t offset,
                    struct fuse_file_info *file)
{
    pass(fuse, inode, file,
         (struct call){CALL_READ, .size = size, .offset = (size_t)offset,
                       .fills_pages = file->lock_owner == 0});
}

static void on_write(fuse_req_t fuse, fuse_ino_t inode, const char *bytes, size_t size,
                     off_t offset, struct fuse_file_info *file)
{
    pass(fuse, inode, file,
         (struct call){CALL_WRITE, .data = bytes_of(bytes, size), .offset = (size_t)offset,
                       .flags = (unsigned)file->flags});
}

/* The guard closes descriptors that it has only borrowed. */
static void on_flush(fuse_req_t fuse, fuse_ino_t inode, struct fuse_file_info *file)
{
    if (guard_is_caller(((struct daemon *)fuse_req_userdata(fuse))->guard, fuse_req_ctx(fuse)->pid))
        fuse_reply_err(fuse, 0);
    else
        pass(fuse, inode, file, (struct call){CALL_FLUSH, .lock.owner = file->lock_owner});
}

static void on_release(fuse_req_t fuse, fuse_ino_t inode, struct fuse_file_info *file)
{
    pass(fuse, inode, file, (struct call){.kind = CALL_RELEASE});
}

static void on_fsync(fuse_req_t fuse, fuse_ino_t inode, int only_data, struct fuse_file_info *file)
{
    (void)only_data;
    pass(fuse, inode, file, (struct call){.kind = CALL_FSYNC});
}

static void on_readdir(fuse_req_t fuse, fuse_ino_t inode, size_t size, off_t offset,
                       struct fuse_file_info *file)
{
    pass(fuse, inode, file, (struct call){CALL_READDIR, .size = size, .offset = (size_t)offset});
}

static void on_statfs(fuse_req_t fuse, fuse_ino_t inode)
{
    pass(fuse, inode, NULL, (struct call){.kind = CALL_STATFS});
}

static void on_access(fuse_req_t fuse, fuse_ino_t inode, int want)
{
    pass(fuse, inode, NULL, (struct call){CALL_ACCESS, .flags = (unsigned)want});
}

/* ls stops asking for labels and ACLs once it hears that there are none here. Such a call must not
 * reach the logic: the kernel makes it in the middle of others, and it would end their walks. */
static void on_getxattr(fuse_req_t fuse, fuse_ino_t inode, const char *name, size_t size)
{
    if (!g_str_has_prefix(name, "user."))
        fuse_reply_err(fuse, EOPNOTSUPP);
    else
        pass(fuse, inode, NULL, (struct call){CALL_GETXATTR, .name = name, .size = size});
}

static void on_listxattr(fuse_req_t fuse, fuse_ino_t inode, size_t size)
{
    (void)inode;
    if (size == 0)
        fuse_reply_xattr(fuse, 0);
    else
        fuse_reply_buf(fuse, NULL, 0);
}

static struct call range_call(enum call_kind kind, const struct fuse_file_info *file,
                              const struct flock *lock)
{
    uint64_t start = (uint64_t)lock->l_start;
    uint64_t end = lock->l_len == 0 ? WHOLE_FILE.end : start + (uint64_t)lock->l_len - 1;

    return (struct call){kind, .lock = {.unlocks = lock->l_type == F_UNLCK,
                                        .owner = file->lock_owner,
                                        .range = {start, end, lock->l_type == F_RDLCK}}};
}

static void on_getlk(fuse_req_t fuse, fuse_ino_t inode, struct fuse_file_info *file,
                     struct flock *lock)
{
    pass(fuse, inode, file, range_call(CALL_TEST_LOCK, file, lock));
}

static void on_setlk(fuse_req_t fuse, fuse_ino_t inode, struct fuse_file_info *file,
                     struct flock *lock, int waits)
{
    struct call call = range_call(CALL_LOCK, file, lock);

    call.lock.no_wait = !waits;
    pass(fuse, inode, file, call);
}

static void on_flock(fuse_req_t fuse, fuse_ino_t inode, struct fuse_file_info *file, int operation)
{
    pass(fuse, inode, file,
         (struct call){CALL_LOCK, .lock = {.is_flock = true,
                                           .unlocks = operation & LOCK_UN,
                                           .no_wait = operation & LOCK_NB,
                                           .range = {0, WHOLE_FILE.end, operation & LOCK_SH}}});
}

static void on_ioctl(fuse_req_t fuse, fuse_ino_t inode, unsigned command, void *argument,
                     struct fuse_file_info *file, unsigned flags, const void *input,
                     size_t input_size, size_t output_size)
{
    (void)argument, (void)flags, (void)output_size;
    pass(fuse, inode, file,
         (struct call){CALL_IOCTL, .flags = command, .data = bytes_of(input, input_size)});
}

static void on_poll(fuse_req_t fuse, fuse_ino_t inode, struct fuse_file_info *file,
                    struct fuse_pollhandle *poller)
{
    const struct daemon *d = fuse_req_userdata(fuse);
    const struct fuse_poll_in *poll = (const void *)(d->call + 1);

    fuse_pollhandle_destroy(poller);
    pass(fuse, inode, file, (struct call){CALL_POLL, .poller = poller ? poll->kh : 0});
}

/* The replay helper raises MODIFY this way. ENOSYS to anybody would have the kernel stop asking. */
static void on_fallocate(fuse_req_t fuse, fuse_ino_t inode, int mode, off_t offset, off_t len,
                         struct fuse_file_info *file)
{
    (void)inode, (void)mode, (void)offset, (void)len, (void)file;
    fuse_reply_err(fuse, is_from_helper(fuse) ? 0 : EOPNOTSUPP);
}

const struct fuse_lowlevel_ops OPERATIONS = {
    .init = on_init,
    .lookup = on_lookup,
    .forget = on_forget,
    .getattr = on_getattr,
    .setattr = on_setattr,
    .readlink = on_readlink,
    .mknod = on_mknod,
    .mkdir = on_mkdir,
    .symlink = on_symlink,
    .link = on_link,
    .unlink = on_unlink,
    .rmdir = on_rmdir,
    .rename = on_rename,
    .create = on_create,
    .open = on_open,
    .read = on_read,
    .write = on_write,
    .flush = on_flush,
    .release = on_release,
    .fsync = on_fsync,
    .opendir = on_open,
    .readdir = on_readdir,
    .releasedir = on_release,
    .fsyncdir = on_fsync,
    .statfs = on_statfs,
    .access = on_access,
    .getxattr = on_getxattr,
    .listxattr = on_listxattr,
    .getlk = on_getlk,
    .setlk = on_setlk,
    .flock = on_flock,
    .ioctl = on_ioctl,
    .poll = on_poll,
    .fallocate = on_fallocate,
};
