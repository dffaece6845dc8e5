/* vnodes.c: the kernel's inodes: their lookup counts, attributes and pages, as Linux keeps them
 * with FUSE_AUTO_INVAL_DATA. */
#include "tests/sim/mount/machine.h"

enum { PAGE_CELLS = 4 };

static struct vnode *add_vnode(struct client *c, uint64_t id, uint64_t number, mode_t type)
{
    struct vnode *vnode = g_new(struct vnode, 1);

    *vnode = (struct vnode){.id = id, .number = number, .type = type, .holds = 1};
    g_ptr_array_add(c->vnodes, vnode);
    return vnode;
}

void vnodes_init(struct client *c)
{
    c->vnodes = g_ptr_array_new_with_free_func(g_free);
    c->attributes_version = 1;
    add_vnode(c, ROOT_VNODE_ID, COORD_ROOT_ID, S_IFDIR);
}

void vnodes_destroy(struct client *c)
{
    g_ptr_array_unref(c->vnodes);
}

struct vnode *vnode_find(const struct client *c, uint64_t id)
{
    for (unsigned i = 0; i < c->vnodes->len; i++)
        if (((struct vnode *)c->vnodes->pdata[i])->id == id)
            return c->vnodes->pdata[i];
    return NULL;
}

struct vnode *vnode_ref(struct vnode *vnode)
{
    vnode->holds++;
    return vnode;
}

void vnode_unref(struct client *c, struct vnode *vnode)
{
    if (!vnode || --vnode->holds > 0)
        return;
    channel_forget(c, vnode->id, vnode->lookups);
    g_ptr_array_remove_fast(c->vnodes, vnode);
}

struct vnode *vnode_of_entry(struct process *p, const struct reply *reply, uint64_t asked_at)
{
    struct vnode *vnode = vnode_find(p->client, reply->inode);
    mode_t type = reply->attributes.st_mode & S_IFMT;

    if (vnode) {
        vnode_ref(vnode);
    } else {
        vnode = add_vnode(p->client, reply->inode, reply->attributes.st_ino, type);
        vnode->size = (size_t)reply->attributes.st_size / CELL_BYTES;
        vnode->mtime = reply->attributes.st_mtim;
    }
    CHECK(p->client->host.sim, vnode->type == type, "inode %" PRIu64 " has changed its type",
          vnode->id);
    vnode->lookups++;
    vnode_take_attributes(p, vnode, reply, asked_at);
    return vnode;
}

void vnode_drop_pages(struct process *p, struct vnode *vnode)
{
    while (vnode->pages_locked > 0)
        process_yield(p);
    vnode->pages_present = 0;
}

void vnode_store_pages(struct client *c, struct vnode *vnode, struct bytes bytes)
{
    size_t cells = bytes.len / CELL_BYTES, pages = howmany(cells, PAGE_CELLS);

    CHECK(c->host.sim, vnode->pages_locked == 0,
          "storing the pages of inode %" PRIu64 " would block", vnode->id);
    memset(vnode->pages, 0, pages * PAGE_CELLS * CELL_BYTES);
    memcpy(vnode->pages, bytes.at, bytes.len);
    vnode->pages_present |= (UINT64_C(1) << pages) - 1;
    vnode->size = MAX(vnode->size, cells);
    vnode->attributes_version = ++c->attributes_version;
}

void vnode_take_attributes(struct process *p, struct vnode *vnode, const struct reply *reply,
                           uint64_t asked_at)
{
    const struct stat *stat = &reply->attributes;
    size_t size = (size_t)stat->st_size / CELL_BYTES;
    bool has_changed = size != vnode->size || stat->st_mtim.tv_sec != vnode->mtime.tv_sec ||
                       stat->st_mtim.tv_nsec != vnode->mtime.tv_nsec;

    if (asked_at != 0 && vnode->attributes_version > asked_at)
        return;
    vnode->attributes_version = ++p->client->attributes_version;
    vnode->has_attributes = reply->is_cacheable;
    vnode->number = stat->st_ino;
    vnode->size = size;
    vnode->mtime = stat->st_mtim;
    if (has_changed && vnode->type == S_IFREG) {
        process_yield(p); /* Readers can see the new size before the old pages go. */
        vnode_drop_pages(p, vnode);
    }
}

void vnode_drop_attributes(struct client *c, struct vnode *vnode)
{
    vnode->attributes_version = ++c->attributes_version;
    vnode->has_attributes = false;
}

ssize_t vnode_refresh(struct process *p, struct vnode *vnode, uint64_t handle)
{
    uint64_t asked_at = p->client->attributes_version;

    if (vnode->has_attributes)
        return (ssize_t)vnode->size;
    struct reply reply =
        channel_call(p, (struct call){CALL_GETATTR, .inode = vnode->id, .handle = handle}, NULL);
    if (reply.error != 0)
        return reply.error;
    vnode_take_attributes(p, vnode, &reply, asked_at);
    return reply.attributes.st_size / CELL_BYTES;
}

/* The kernel takes a short read for the end of the file. */
static int fill_page(struct process *p, const struct open_file *file, size_t page)
{
    struct vnode *vnode = file->vnode;
    uint64_t asked_at = p->client->attributes_version;
    size_t first = page * PAGE_CELLS;
    struct buffer bytes = {0};

    vnode->pages_locked++;
    int error = channel_call(p,
                             (struct call){CALL_READ, .inode = vnode->id, .handle = file->handle,
                                           .offset = first * CELL_BYTES,
                                           .size = PAGE_CELLS * CELL_BYTES, .fills_pages = true},
                             &bytes)
                    .error;
    size_t end = first + bytes.len / CELL_BYTES;
    vnode->pages_locked--;
    if (error == 0) {
        memset(vnode->pages + first, 0, PAGE_CELLS * CELL_BYTES);
        if (bytes.len > 0)
            memcpy(vnode->pages + first, bytes.at, bytes.len);
        vnode->pages_present |= UINT64_C(1) << page;
    }
    if (error == 0 && end < MIN(first + PAGE_CELLS, vnode->size) &&
        asked_at >= vnode->attributes_version) {
        vnode->size = end;
        vnode->attributes_version = ++p->client->attributes_version;
    }
    buffer_free(&bytes);
    return error;
}

ssize_t vnode_read(struct process *p, const struct open_file *file, size_t count, struct cells *out)
{
    struct vnode *vnode = file->vnode;
    size_t first = out->count;

    while (out->count < MIN(first + count, vnode->size)) {
        size_t page = out->count / PAGE_CELLS;
        int error = 0;

        if (vnode->pages_present >> page & 1)
            cells_put(out, out->count, bytes_of(vnode->pages + out->count, CELL_BYTES));
        else
            error = fill_page(p, file, page);
        if (error != 0)
            return error;
    }
    return (ssize_t)(out->count - first);
}
