/* files.c: descriptors, and the system calls that take one. */
#include "tests/sim/mount/judge.h"

static int add_descriptor(struct process *p, struct open_file *file)
{
    int fd = 0;

    while (p->files[fd])
        INVARIANT(++fd < DESCRIPTORS_MAX);
    p->files[fd] = file;
    file->descriptors++;
    return fd;
}

int files_install(struct process *p, struct vnode *vnode, int flags, const struct reply *reply)
{
    struct open_file *file = g_new(struct open_file, 1);

    *file = (struct open_file){.vnode = vnode,
                               .handle = reply->open.handle,
                               .flags = flags,
                               .reads_pages = reply->open.reads_pages,
                               .sends_flushes = reply->open.sends_flushes};
    if (flags & O_TRUNC) {
        vnode->size = 0;
        vnode_drop_attributes(p->client, vnode);
    }
    if (flags & O_TRUNC || !reply->open.keeps_pages)
        vnode_drop_pages(p, vnode);
    return add_descriptor(p, file);
}

static struct reply call_on(struct process *p, const struct open_file *file, struct call call,
                            struct buffer *room)
{
    call.inode = file->vnode->id;
    call.handle = file->handle;
    call.lock.owner = (uint64_t)p->pid;
    return channel_call(p, call, room);
}

/* A descriptor is gone before its FLUSH is sent. */
static struct open_file *take_descriptor(struct process *p, int fd)
{
    struct open_file *file = g_steal_pointer(&p->files[fd]);

    if (file) {
        file->descriptors--;
        file->closes++;
        judge_closing(p, file);
    }
    return file;
}

/* Nobody waits for the RELEASE. */
static int finish_close(struct process *p, struct open_file *file)
{
    int error =
        file->sends_flushes ? call_on(p, file, (struct call){.kind = CALL_FLUSH}, NULL).error : 0;
    file->closes--;
    judge_closed(p, file, error);
    if (file->descriptors + file->closes == 0) {
        channel_release(p->client, file->vnode, file->handle);
        g_free(file);
    }
    return error;
}

int sys_close(struct process *p, int fd)
{
    process_heed_signals(p);
    return finish_close(p, take_descriptor(p, fd));
}

void files_close_all(struct process *p)
{
    struct open_file *files[DESCRIPTORS_MAX];

    for (int fd = 0; fd < DESCRIPTORS_MAX; fd++)
        files[fd] = take_descriptor(p, fd);
    for (int fd = 0; fd < DESCRIPTORS_MAX; fd++) {
        if (files[fd]) {
            process_yield(p);
            finish_close(p, files[fd]);
        }
    }
}

int sys_dup(struct process *p, int fd)
{
    return add_descriptor(p, p->files[fd]);
}

ssize_t sys_fstat(struct process *p, int fd)
{
    process_heed_signals(p);
    return vnode_refresh(p, p->files[fd]->vnode, 0);
}

ssize_t sys_read(struct process *p, int fd, size_t count, struct cells *out)
{
    const struct open_file *file = p->files[fd];
    struct buffer bytes = {0};

    process_heed_signals(p);
    if (file->reads_pages) {
        ssize_t size = vnode_refresh(p, file->vnode, file->handle);

        return size < 0 ? size : vnode_read(p, file, count, out);
    }
    struct call call = {CALL_READ, .offset = out->count * CELL_BYTES, .size = count * CELL_BYTES};
    int error = call_on(p, file, call, &bytes).error;
    size_t got = bytes.len / CELL_BYTES;
    cells_put(out, out->count, buffer_bytes(&bytes));
    buffer_free(&bytes);
    return error != 0 ? error : (ssize_t)got;
}

ssize_t sys_read_mapped(struct process *p, int fd, size_t count, struct cells *out)
{
    process_heed_signals(p);
    return vnode_read(p, p->files[fd], count, out);
}

/* Writers' files are all opened for direct I/O. */
int sys_write(struct process *p, int fd, size_t offset, struct bytes bytes)
{
    const struct open_file *file = p->files[fd];
    struct vnode *vnode = file->vnode;

    if (file->flags & O_APPEND)
        offset = vnode->size;
    struct call call = {CALL_WRITE, .offset = offset * CELL_BYTES, .data = bytes,
                        .flags = (unsigned)file->flags};
    int error = call_on(p, file, call, NULL).error;
    if (error == 0) {
        vnode->size = MAX(vnode->size, offset + bytes.len / CELL_BYTES);
        vnode_drop_attributes(p->client, vnode);
        vnode_drop_pages(p, vnode);
    }
    return error;
}

int sys_lock(struct process *p, int fd, bool is_flock, struct range range, bool no_wait)
{
    struct call call = {CALL_LOCK,
                        .lock = {.is_flock = is_flock, .no_wait = no_wait, .range = range}};

    process_heed_signals(p);
    int error = call_on(p, p->files[fd], call, NULL).error;
    if (error == 0)
        judge_grant(p, p->files[fd], is_flock, range);
    return error;
}

int sys_unlock(struct process *p, int fd)
{
    struct holding *holding = &p->files[fd]->holding;
    struct call call = {
        CALL_LOCK, .lock = {.is_flock = holding->is_flock, .unlocks = true, .range = WHOLE_FILE}};

    process_heed_signals(p);
    judge_unlocking(p, p->files[fd]);
    return call_on(p, p->files[fd], call, NULL).error;
}
