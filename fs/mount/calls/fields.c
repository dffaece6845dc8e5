/* fields.c: the user.coord.* attributes, which show a node's ZooKeeper fields, owner and lock. */
#include "fs/mount/caller.h"
#include "fs/mount/calls/calls.h"

#include <inttypes.h>

#define PREFIX "user.coord."

static void reply_text(struct request *r, struct bytes text)
{
    if (r->size == 0) {
        fuse_reply_xattr(r->fuse, text.len);
        request_end(r);
    } else if (text.len > r->size) {
        request_reply(r, -ERANGE);
    } else {
        request_reply_bytes(r, text);
    }
}

static void reply_number(struct request *r, uint64_t number)
{
    g_autofree char *text = g_strdup_printf("%" PRIu64, number);

    reply_text(r, bytes_of_text(text));
}

static void on_owner(struct request *r, const struct coord_answer *answer)
{
    g_autofree char *text = g_strdup_printf("session=%" PRIu64 " host=%.*s",
                                            r->inode->node->stat.owner, (int)answer->text.len,
                                            answer->text.at ? (const char *)answer->text.at : "");

    reply_text(r, bytes_of_text(text));
}

static void on_lock(struct request *r, const struct coord_answer *answer)
{
    reply_text(r, answer->text);
}

static void on_holders(struct request *r, const struct coord_answer *answer)
{
    static const char KEY[] = " fence=";
    g_autofree char *lines = g_strndup((const char *)answer->text.at, answer->text.len);
    uint64_t newest = 0;

    for (const char *at = lines; at && (at = strstr(at, KEY)); at++)
        newest = MAX(newest, g_ascii_strtoull(at + strlen(KEY), NULL, 10));
    if (newest == 0)
        request_reply(r, -ENODATA);
    else
        reply_number(r, newest);
}

/* A lost lock keeps its token, so that its holder can never pass for its successor. */
static uint64_t local_fence(const struct request *r)
{
    uint64_t oldest_lost = 0, newest = 0;

    for (const struct inode *inode = r->inode->node->inodes; inode; inode = inode->next) {
        for (const GList *link = inode->handles.head; link; link = link->next) {
            const struct handle *handle = link->data;
            const struct lock *lock = &handle->lock;

            if (lock->state < LOCK_HELD)
                continue;
            if (caller_same_process(r->caller.pid, handle->opener))
                return lock->fence;
            if (lock->state == LOCK_LOST && (oldest_lost == 0 || lock->fence < oldest_lost))
                oldest_lost = lock->fence;
            newest = MAX(newest, lock->fence);
        }
    }
    return oldest_lost ? oldest_lost : newest;
}

static void reply_field(struct request *r, const char *field)
{
    const struct coord_stat *stat = &r->inode->node->stat;
    const struct {
        const char *name;
        uint64_t value;
    } numbers[] = {
        {"version", stat->version}, {"cversion", stat->cversion}, {"czxid", stat->czxid},
        {"mzxid", stat->mzxid},     {"children", stat->children},
    };

    for (size_t i = 0; i < COUNT(numbers); i++) {
        if (strcmp(field, numbers[i].name) == 0) {
            reply_number(r, numbers[i].value);
            return;
        }
    }
    if (strcmp(field, "owner") == 0 && stat->owner != 0)
        request_query(r, COORD_QUERY_OWNER, on_owner);
    else if (strcmp(field, "lock") == 0)
        request_query(r, COORD_QUERY_LOCK, on_lock);
    else if (strcmp(field, "fence") != 0)
        request_reply(r, -ENODATA);
    else if (local_fence(r) != 0)
        reply_number(r, local_fence(r));
    else
        request_query(r, COORD_QUERY_LOCK, on_holders);
}

void call_getxattr(struct request *r)
{
    if (!g_str_has_prefix(r->name, PREFIX) || r->inode->role > ROLE_DATA)
        request_reply(r, -ENODATA);
    else if (request_may_read(r))
        reply_field(r, r->name + strlen(PREFIX));
}
