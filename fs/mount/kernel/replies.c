#include "fs/mount/kernel/replies.h"
#include "fs/mount/kernel/device.h"

enum { ATTRIBUTES_LIFE_S = 86400 };

struct page_drop {
    uint64_t inode;
    size_t size;
    uint8_t last_byte;
};

struct name_drop {
    uint64_t dir;
    char name[];
};

static void reply_listing(fuse_req_t call, const struct reply *reply)
{
    size_t room = reply->listing.room, used = 0;
    g_autofree char *out = g_malloc(room);

    for (size_t i = 0; i < reply->listing.count; i++) {
        const struct listed *entry = &reply->listing.entries[i];
        struct stat attributes = {.st_ino = entry->number, .st_mode = entry->type};
        size_t len = fuse_add_direntry(call, out + used, room - used, entry->name, &attributes,
                                       (off_t)(reply->listing.first_offset + i + 1));
        if (len > room - used)
            break;
        used += len;
    }
    fuse_reply_buf(call, out, used);
}

static void reply_lock(fuse_req_t call, const struct reply *reply)
{
    struct range range = reply->conflict.range;
    struct flock lock = {
        .l_type = (short)(!reply->conflict.exists ? F_UNLCK
                          : range.shared          ? F_RDLCK
                                                  : F_WRLCK),
        .l_start = (off_t)range.start,
        .l_len = range.end == WHOLE_FILE.end ? 0 : (off_t)(range.end - range.start + 1),
        .l_pid = reply->conflict.process,
    };

    fuse_reply_lock(call, &lock);
}

/* This cannot block: nobody has the inode open yet, so no page is locked for a READ. */
static void store_pages(struct host *host, uint64_t inode, struct bytes bytes)
{
    struct fuse_bufvec pages = FUSE_BUFVEC_INIT(bytes.len);

    pages.buf[0].mem = (void *)bytes.at;
    if (bytes.len > 0)
        fuse_lowlevel_notify_store(daemon_of(host)->fuse, inode, 0, &pages, 0);
}

void kernel_reply(struct host *host, void *token, const struct reply *reply)
{
    struct fuse_entry_param entry = {.ino = reply->inode,
                                     .attr = reply->attributes,
                                     .attr_timeout = reply->is_cacheable ? ATTRIBUTES_LIFE_S : 0};
    struct fuse_file_info file = {.fh = reply->open.handle,
                                  .direct_io = !reply->open.reads_pages,
                                  .keep_cache = reply->open.keeps_pages,
                                  .noflush = !reply->open.sends_flushes};

    switch (reply->kind) {
    case REPLY_STATUS:
        fuse_reply_err(token, -reply->error);
        break;
    case REPLY_ENTRY:
        fuse_reply_entry(token, &entry);
        break;
    case REPLY_ATTRIBUTES:
        fuse_reply_attr(token, &entry.attr, entry.attr_timeout);
        break;
    case REPLY_OPENED:
        store_pages(host, reply->inode, reply->bytes);
        fuse_reply_open(token, &file);
        break;
    case REPLY_CREATED:
        fuse_reply_create(token, &entry, &file);
        break;
    case REPLY_BYTES:
        fuse_reply_buf(token, (const char *)reply->bytes.at, reply->bytes.len);
        break;
    case REPLY_WRITTEN:
        fuse_reply_write(token, reply->number);
        break;
    case REPLY_XATTR_SIZE:
        fuse_reply_xattr(token, reply->number);
        break;
    case REPLY_LISTING:
        reply_listing(token, reply);
        break;
    case REPLY_STATFS:
        fuse_reply_statfs(token, reply->usage);
        break;
    case REPLY_LOCK:
        reply_lock(token, reply);
        break;
    case REPLY_IOCTL:
        fuse_reply_ioctl(token, 0, reply->bytes.at, reply->bytes.len);
        break;
    case REPLY_POLL:
        fuse_reply_poll(token, (unsigned)reply->number);
    }
}

static void on_interrupt(fuse_req_t call, void *request)
{
    (void)call;
    mount_interrupt(request);
}

void kernel_watch_signals(struct host *host, void *token, void *request)
{
    (void)host;
    fuse_req_interrupt_func(token, on_interrupt, request);
}

/* libfuse wakes a poller only through an object, which no other process image would have. */
void kernel_wake_poller(struct host *host, uint64_t poller)
{
    struct {
        struct fuse_out_header header;
        struct fuse_notify_poll_wakeup_out wakeup;
    } notice = {{.len = sizeof notice, .error = FUSE_NOTIFY_POLL}, {poller}};

    writev(fuse_session_fd(daemon_of(host)->fuse), &(struct iovec){&notice, sizeof notice}, 1);
}

/* Takes no lock in the kernel, unlike dropping pages or a name. */
void kernel_drop_attributes(struct host *host, uint64_t inode)
{
    fuse_lowlevel_notify_inval_inode(daemon_of(host)->fuse, inode, -1, 0);
}

/* Storing a byte past the kernel's size raises that size at once, which no reply is sure to do. */
static void drop_pages(struct daemon *d, void *data)
{
    g_autofree struct page_drop *drop = data;
    struct fuse_bufvec last = FUSE_BUFVEC_INIT(1);

    last.buf[0].mem = &drop->last_byte;
    fuse_lowlevel_notify_inval_inode(d->fuse, drop->inode, 0, 0);
    if (drop->size > 0)
        fuse_lowlevel_notify_store(d->fuse, drop->inode, (off_t)drop->size - 1, &last, 0);
}

static void drop_pages_apart(struct daemon *d, void *data)
{
    device_notify_apart(d, drop_pages, data);
}

void kernel_drop_pages(struct host *host, uint64_t inode, size_t size, uint8_t last_byte,
                       struct job *job)
{
    struct page_drop drop = {inode, size, last_byte};

    daemon_run_job(daemon_of(host), drop_pages_apart, g_memdup2(&drop, sizeof drop), job);
}

static void drop_name(struct daemon *d, void *data)
{
    g_autofree struct name_drop *drop = data;

    fuse_lowlevel_notify_inval_entry(d->fuse, drop->dir, drop->name, strlen(drop->name));
}

static void drop_name_apart(struct daemon *d, void *data)
{
    device_notify_apart(d, drop_name, data);
}

void kernel_drop_name(struct host *host, uint64_t dir, const char *name)
{
    struct name_drop *drop = g_malloc(sizeof *drop + strlen(name) + 1);

    drop->dir = dir;
    memcpy(drop->name, name, strlen(name) + 1);
    daemon_run_job(daemon_of(host), drop_name_apart, drop, NULL);
}
