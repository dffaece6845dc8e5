#include "fs/cli/wait/tracker.h"

#include "fs/cli/io/path.h"
#include "fs/cli/read/control.h"
#include "fs/cli/read/listing.h"
#include "fs/cli/read/node.h"
#include "fs/cli/wait/waiter.h"
#include "lib/base.h"

#include <coord/limits.h>

#include <search.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/queue.h>
#include <sys/stat.h>
#include <unistd.h>

/* What is compared to tell whether a node has changed. */
struct mark {
    uint64_t id; /* 0 if nothing is there. */
    uint64_t mzxid;
    int64_t ctime_ns; /* Only for a file: a directory's ctime also moves with its children. */
    uint64_t mode, uid, gid;
};

/* A node that has been seen at or below the watched path. */
struct item {
    char *path;
    struct mark mark;
    int watch; /* -1 unless it is a directory whose children we follow. */
    bool is_listed;
    LIST_HEAD(, item) children;
    LIST_ENTRY(item) siblings;
};

struct tracker {
    bool recursive, compare_all;
    tracker_on_change *on_change;
    void *context;
    int inotify, root_fd;
    struct item root;
    void *by_path, *by_watch; /* tsearch(3) trees of items. */
    struct buffer events;
};

static int compare_paths(const void *a, const void *b)
{
    return strcmp(((const struct item *)a)->path, ((const struct item *)b)->path);
}

static int compare_watches(const void *a, const void *b)
{
    return ((const struct item *)a)->watch - ((const struct item *)b)->watch;
}

static struct item *find_watch(const struct tracker *t, int watch)
{
    struct item **found = tfind(&(struct item){.watch = watch}, &t->by_watch, compare_watches);

    return found ? *found : NULL;
}

static void forget_watch(struct tracker *t, struct item *item)
{
    tdelete(item, &t->by_watch, compare_watches);
    item->watch = -1;
}

static void unwatch(struct tracker *t, struct item *item)
{
    if (item->watch < 0)
        return;
    inotify_rm_watch(t->inotify, item->watch);
    forget_watch(t, item);
}

static int watch(struct tracker *t, struct item *item, int fd)
{
    unwatch(t, item);
    int number = inotify_add_watch(t->inotify, node_path(fd, ""), EVENTS_OF_NAMES | EVENTS_OF_DATA);
    if (number < 0)
        return -errno;
    /* Set if the directory has been renamed, and that event is yet to be read. */
    struct item *old_name = find_watch(t, number);
    if (old_name)
        forget_watch(t, old_name);
    item->watch = number;
    allocated(tsearch(item, &t->by_watch, compare_watches));
    return 0;
}

static void discard(struct tracker *t, struct item *item)
{
    tdelete(item, &t->by_path, compare_paths);
    LIST_REMOVE(item, siblings);
    free(item->path);
    free(item);
}

static void note_removal(struct tracker *t, struct item *item)
{
    for (struct item *child; (child = LIST_FIRST(&item->children));) {
        note_removal(t, child);
        discard(t, child);
    }
    unwatch(t, item);
    if (item->mark.id != 0 && t->on_change)
        t->on_change(t->context, "removed", item->path);
    item->mark = (struct mark){0};
}

static int read_mark_once(int fd, struct mark *mark)
{
    struct stat stat;

    *mark = (struct mark){0};
    if (fd < 0)
        return fd == -ENOENT || fd == -ENOTDIR || fd == -EACCES ? 0 : fd;
    int error = node_stat(fd, &stat);
    if (error != 0)
        return error == -ENOENT ? 0 : error;
    if (!node_is_published(fd))
        return 0;
    *mark = (struct mark){
        .id = stat.st_ino, .mode = stat.st_mode, .uid = stat.st_uid, .gid = stat.st_gid};
    if (!S_ISREG(stat.st_mode))
        return 0;
    mark->ctime_ns = stat.st_ctim.tv_sec * INT64_C(1000000000) + stat.st_ctim.tv_nsec;
    error = node_number(fd, "mzxid", &mark->mzxid);
    return error == -EACCES || error == -ENOENT ? 0 : error;
}

/* Reads the mark until mzxid is steady. A mark with parts of two versions would make one change
 * count twice. */
static int read_mark(int fd, struct mark *mark)
{
    uint64_t before = 0;
    int error;

    if (fd >= 0)
        node_number(fd, "mzxid", &before);
    while ((error = read_mark_once(fd, mark)) == 0 && mark->mzxid != 0 && mark->mzxid != before)
        before = mark->mzxid;
    return error;
}

static int compare_child(struct tracker *t, struct item *parent, const char *name, bool was_made);

/* Returns the child of that name, which is added if it is new. */
static struct item *list_child(struct tracker *t, struct item *parent, const char *name)
{
    struct item *item = allocated(calloc(1, sizeof *item));

    item->path = path_join(parent->path, name);
    item->watch = -1;
    struct item *known = *(struct item **)allocated(tsearch(item, &t->by_path, compare_paths));
    if (known == item) {
        LIST_INSERT_HEAD(&parent->children, item, siblings);
    } else {
        free(item->path);
        free(item);
    }
    known->is_listed = true;
    return known;
}

static void take_mark(struct tracker *t, struct item *item, struct mark now)
{
    if (now.id == 0 || S_ISDIR(now.mode) != S_ISDIR(item->mark.mode))
        note_removal(t, item);
    if (memcmp(&now, &item->mark, sizeof now) != 0)
        t->on_change(t->context, item->mark.id == 0 ? "created" : "changed", item->path);
    item->mark = now;
}

static struct mark mark_of_file(const struct coord_stat *file)
{
    return (struct mark){file->id,  file->mzxid, file->ctime_ns, S_IFREG | file->mode,
                         file->uid, file->gid};
}

/* One call to the mount brings the marks of all small files. */
static int compare_listed(struct tracker *t, struct item *item, int fd)
{
    struct control_answer known = {0};
    struct listing listing;
    int error = 0;

    listing_open(&listing, fd);
    (void)control_list(fd, "", &known);
    for (const struct dirent64 *entry; error == 0 && (entry = listing_next(&listing));) {
        const struct coord_entry *file = control_listed_file(&known, entry->d_name);

        if (file)
            take_mark(t, list_child(t, item, entry->d_name), mark_of_file(&file->stat));
        else
            error = compare_child(t, item, entry->d_name, false);
    }
    control_answer_free(&known);
    int listing_error = listing_close(&listing);
    return error != 0 ? error : listing_error;
}

static int compare_children(struct tracker *t, struct item *item, int fd)
{
    struct item *child;
    int error = watch(t, item, fd);

    if (error != 0)
        return error;
    for (child = LIST_FIRST(&item->children); child; child = LIST_NEXT(child, siblings))
        child->is_listed = false;
    error = compare_child(t, item, COORD_NAME_DATA, false);
    if (error != 0 || (error = compare_listed(t, item, fd)) != 0)
        return error;

    for (struct item *next = LIST_FIRST(&item->children); (child = next);) {
        next = LIST_NEXT(child, siblings);
        if (!child->is_listed) {
            note_removal(t, child);
            discard(t, child);
        }
    }
    return 0;
}

/* fd is the node that has the item's path now, or the error of opening it. */
static int compare(struct tracker *t, struct item *item, int fd)
{
    struct mark now, before = item->mark;
    int error = read_mark(fd, &now);

    if (error != 0)
        return error;
    take_mark(t, item, now);

    bool is_followed = S_ISDIR(now.mode) && (t->recursive || item == &t->root);
    if (!is_followed || (now.id == before.id && item->watch >= 0 && !t->compare_all))
        return 0;
    error = compare_children(t, item, fd);
    return error == -ENOENT || (error == -EACCES && item != &t->root) ? 0 : error;
}

static int open_item(const struct tracker *t, const struct item *item, const char *name)
{
    struct stat about;
    int fd = node_open(t->root_fd, item->path);

    /* A directory without data has no @data, though the name can be opened. */
    if (fd >= 0 && strcmp(name, COORD_NAME_DATA) == 0 && fstat(fd, &about) == 0 &&
        about.st_size == 0) {
        close(fd);
        return -ENOENT;
    }
    return fd;
}

static int compare_child(struct tracker *t, struct item *parent, const char *name, bool was_made)
{
    struct item *item = list_child(t, parent, name);
    int fd = open_item(t, item, name);

    if (fd == -ENOENT && was_made && item->mark.id == 0) { /* It has come and gone. */
        t->on_change(t->context, "created", item->path);
        t->on_change(t->context, "removed", item->path);
    }
    int error = compare(t, item, fd);
    node_close(&fd);
    if (item->mark.id == 0)
        discard(t, item);
    return error;
}

/* Takes only what is queued now, so that a busy tree cannot keep the caller here. */
static int follow_events(struct tracker *t)
{
    int queued = 0, error = 0;

    ioctl(t->inotify, FIONREAD, &queued);
    if (queued == 0)
        return 0;
    buffer_reserve(&t->events, (size_t)queued);
    ssize_t len = read(t->inotify, t->events.at, (size_t)queued);
    for (ssize_t at = 0; error == 0 && at < len;) {
        const struct inotify_event *event = (const void *)(t->events.at + at);
        struct item *parent = find_watch(t, event->wd);
        t->compare_all |= (event->mask & IN_Q_OVERFLOW) != 0;
        if (parent && event->len > 0 && !t->compare_all)
            error = compare_child(t, parent, event->name, event->mask & (IN_CREATE | IN_MOVED_TO));
        at += (ssize_t)(sizeof *event + event->len);
    }
    return error;
}

int tracker_update(struct tracker *t, int root)
{
    uint64_t id = 0;
    int error = root < 0 ? 0 : node_id(root, "", &id);

    t->root_fd = root;
    t->compare_all |= id != t->root.mark.id;
    if (error == 0)
        error = follow_events(t);
    if (error == 0)
        error = compare(t, &t->root, root < 0 ? -ENOENT : root);
    t->compare_all = error != 0;
    return error;
}

int tracker_descriptor(const struct tracker *tracker)
{
    return tracker->inotify;
}

struct tracker *tracker_new(bool recursive, tracker_on_change *on_change, void *context)
{
    int inotify = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);

    if (inotify < 0)
        return NULL;
    struct tracker *t = allocated(calloc(1, sizeof *t));
    *t = (struct tracker){
        .recursive = recursive,
        .on_change = on_change,
        .context = context,
        .inotify = inotify,
        .root = {.path = "", .watch = -1},
    };
    return t;
}

void tracker_free(struct tracker *tracker)
{
    tracker->on_change = NULL;
    note_removal(tracker, &tracker->root);
    close(tracker->inotify);
    buffer_free(&tracker->events);
    free(tracker);
}
