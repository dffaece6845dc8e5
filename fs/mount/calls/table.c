/* table.c: libfuse's callbacks. Each turns its arguments into a request, and starts the step for a
 * user's call or the one for the replay helper's. */
#include "fs/mount/calls/calls.h"
#include "fs/mount/replay/replay.h"

static void start(struct request *r, request_step *for_user, request_step *for_helper)
{
    request_run(r, request_is_replay(r) ? for_helper : for_user);
}

static struct request *named(fuse_req_t fuse, fuse_ino_t dir, const char *name)
{
    struct request *r = request_new(fuse, dir, NULL);

    r->name = g_strdup(name);
    return r;
}

/* A directory's `fh` is a listing, and the helper's is 0. */
static struct request *opened(fuse_req_t fuse, fuse_ino_t id, const struct fuse_file_info *file)
{
    struct request *r = request_new(fuse, id, file);

    if (file && !inode_is_directory(r->inode))
        r->handle = handle_hold(GSIZE_TO_POINTER(file->fh));
    return r;
}

static struct request *ranged(struct request *r, size_t size, off_t offset)
{
    r->size = size;
    r->offset = (size_t)offset;
    return r;
}

static void on_init(void *mount, struct fuse_conn_info *connection)
{
    ((struct mount *)mount)->kernel.greeting = true;
    connection->max_read = DEVICE_READ_BYTES_MAX;
    /* Without FUSE_CAP_POSIX_LOCKS the kernel would grant fcntl locks that bind only this host. */
    connection->want = connection->capable &
                       (FUSE_CAP_ATOMIC_O_TRUNC | FUSE_CAP_FLOCK_LOCKS | FUSE_CAP_POSIX_LOCKS |
                        FUSE_CAP_IOCTL_DIR | FUSE_CAP_PARALLEL_DIROPS | FUSE_CAP_AUTO_INVAL_DATA);
    connection->max_write = COORD_DATA_BYTES_MAX;
    /* A RELEASE that is held back would let later calls overtake it. */
    connection->max_background = connection->congestion_threshold = UINT16_MAX;
}

static void on_lookup(fuse_req_t fuse, fuse_ino_t dir, const char *name)
{
    start(named(fuse, dir, name), call_lookup, replay_lookup);
}

static void on_forget(fuse_req_t fuse, fuse_ino_t id, uint64_t lookups)
{
    if (id != FUSE_ROOT_ID)
        inode_forget(inode_of(fuse_req_userdata(fuse), id), lookups);
    fuse_reply_none(fuse);
}

static void on_getattr(fuse_req_t fuse, fuse_ino_t id, struct fuse_file_info *file)
{
    start(opened(fuse, id, file), call_getattr, paging_reply_shared);
}

static void on_setattr(fuse_req_t fuse, fuse_ino_t id, struct stat *attributes, int which,
                       struct fuse_file_info *file)
{
    struct request *r = opened(fuse, id, file);

    r->attributes = *attributes;
    r->flags = (unsigned)which;
    start(r, call_setattr, replay_set_times);
}

static void on_readlink(fuse_req_t fuse, fuse_ino_t id)
{
    request_run(request_new(fuse, id, NULL), call_readlink);
}

static void on_mknod(fuse_req_t fuse, fuse_ino_t dir, const char *name, mode_t mode, dev_t device)
{
    struct request *r = named(fuse, dir, name);

    (void)device;
    r->attributes.st_mode = mode;
    start(r, call_make, replay_make);
}

static void on_mkdir(fuse_req_t fuse, fuse_ino_t dir, const char *name, mode_t mode)
{
    on_mknod(fuse, dir, name, S_IFDIR | mode, 0);
}

static void on_symlink(fuse_req_t fuse, const char *target, fuse_ino_t dir, const char *name)
{
    struct request *r = named(fuse, dir, name);

    r->attributes.st_mode = S_IFLNK | ACCESSPERMS;
    buffer_put(&r->data, target, strlen(target));
    start(r, call_make, replay_make);
}

static void on_link(fuse_req_t fuse, fuse_ino_t id, fuse_ino_t dir, const char *name)
{
    (void)id, (void)dir, (void)name;
    fuse_reply_err(fuse, EPERM);
}

static void on_unlink(fuse_req_t fuse, fuse_ino_t dir, const char *name)
{
    struct request *r = named(fuse, dir, name);

    r->flags = COORD_NOT_DIRECTORY;
    start(r, call_remove, replay_unlink);
}

static void on_rmdir(fuse_req_t fuse, fuse_ino_t dir, const char *name)
{
    struct request *r = named(fuse, dir, name);

    r->flags = COORD_ONLY_DIRECTORY;
    start(r, call_remove, replay_unlink);
}

static void on_rename(fuse_req_t fuse, fuse_ino_t dir, const char *name, fuse_ino_t to_dir,
                      const char *to_name, unsigned flags)
{
    struct request *r = named(fuse, dir, name);

    r->to_dir = inode_hold(inode_of(r->mount, to_dir));
    r->to_name = g_strdup(to_name);
    r->flags = flags;
    start(r, call_rename, replay_unlink);
}

static void on_create(fuse_req_t fuse, fuse_ino_t dir, const char *name, mode_t mode,
                      struct fuse_file_info *file)
{
    struct request *r = named(fuse, dir, name);

    r->file = *file;
    r->attributes.st_mode = mode;
    start(r, call_create, replay_create);
}

static void on_open(fuse_req_t fuse, fuse_ino_t id, struct fuse_file_info *file)
{
    start(request_new(fuse, id, file), call_open, replay_open);
}

static void on_read(fuse_req_t fuse, fuse_ino_t id, size_t size, off_t offset,
                    struct fuse_file_info *file)
{
    request_run(ranged(opened(fuse, id, file), size, offset), call_read);
}

static void on_write(fuse_req_t fuse, fuse_ino_t id, const char *bytes, size_t size, off_t offset,
                     struct fuse_file_info *file)
{
    struct request *r = ranged(opened(fuse, id, file), size, offset);

    buffer_put(&r->data, bytes, size);
    request_run(r, call_write);
}

static void on_flush(fuse_req_t fuse, fuse_ino_t id, struct fuse_file_info *file)
{
    request_run(opened(fuse, id, file), call_flush);
}

static void on_release(fuse_req_t fuse, fuse_ino_t id, struct fuse_file_info *file)
{
    request_run(opened(fuse, id, file), call_release);
}

static void on_fsync(fuse_req_t fuse, fuse_ino_t id, int only_data, struct fuse_file_info *file)
{
    (void)only_data;
    request_run(opened(fuse, id, file), call_fsync);
}

static void on_opendir(fuse_req_t fuse, fuse_ino_t id, struct fuse_file_info *file)
{
    request_run(request_new(fuse, id, file), call_opendir);
}

static void on_readdir(fuse_req_t fuse, fuse_ino_t id, size_t size, off_t offset,
                       struct fuse_file_info *file)
{
    request_run(ranged(request_new(fuse, id, file), size, offset), call_readdir);
}

static void on_releasedir(fuse_req_t fuse, fuse_ino_t id, struct fuse_file_info *file)
{
    request_run(request_new(fuse, id, file), call_releasedir);
}

static void on_statfs(fuse_req_t fuse, fuse_ino_t id)
{
    request_run(request_new(fuse, id, NULL), call_statfs);
}

/* ls stops asking for labels and ACLs once it hears that there are none here. Such a call must not
 * become a request: the kernel makes one in the middle of an open with O_TRUNC, before it sets the
 * size, and thread_seen() would take the open to be over. */
static void on_getxattr(fuse_req_t fuse, fuse_ino_t id, const char *name, size_t size)
{
    if (!g_str_has_prefix(name, "user."))
        fuse_reply_err(fuse, EOPNOTSUPP);
    else
        request_run(ranged(named(fuse, id, name), size, 0), call_getxattr);
}

static void on_listxattr(fuse_req_t fuse, fuse_ino_t id, size_t size)
{
    (void)id;
    if (size == 0)
        fuse_reply_xattr(fuse, 0);
    else
        fuse_reply_buf(fuse, NULL, 0);
}

static void on_getlk(fuse_req_t fuse, fuse_ino_t id, struct fuse_file_info *file,
                     struct flock *lock)
{
    (void)id, (void)file, (void)lock;
    fuse_reply_err(fuse, ENOLCK);
}

static void on_setlk(fuse_req_t fuse, fuse_ino_t id, struct fuse_file_info *file,
                     struct flock *lock, int wait)
{
    (void)wait;
    on_getlk(fuse, id, file, lock);
}

static void on_flock(fuse_req_t fuse, fuse_ino_t id, struct fuse_file_info *file, int operation)
{
    struct request *r = opened(fuse, id, file);

    r->flags = (unsigned)operation;
    request_run(r, call_flock);
}

static void on_ioctl(fuse_req_t fuse, fuse_ino_t id, unsigned command, void *argument,
                     struct fuse_file_info *file, unsigned flags, const void *input,
                     size_t input_size, size_t output_size)
{
    struct request *r = opened(fuse, id, file);

    (void)argument, (void)flags, (void)output_size;
    r->flags = command;
    buffer_put(&r->data, input, input_size);
    request_run(r, call_ioctl);
}

static void on_poll(fuse_req_t fuse, fuse_ino_t id, struct fuse_file_info *file,
                    struct fuse_pollhandle *poller)
{
    status_poll(opened(fuse, id, file), poller);
}

const struct fuse_lowlevel_ops MOUNT_OPERATIONS = {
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
    .opendir = on_opendir,
    .readdir = on_readdir,
    .releasedir = on_releasedir,
    .fsyncdir = on_fsync,
    .statfs = on_statfs,
    .getxattr = on_getxattr,
    .listxattr = on_listxattr,
    .getlk = on_getlk,
    .setlk = on_setlk,
    .flock = on_flock,
    .ioctl = on_ioctl,
    .poll = on_poll,
};
