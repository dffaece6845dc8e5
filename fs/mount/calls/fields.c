/* fields.c: the user.coord.* attributes, which show a node's ZooKeeper fields, owner, lock and
 * quota. */
#include "fs/mount/calls/steps.h"

#include <inttypes.h>

#define PREFIX "user.coord."

static void reply_text(struct request *r, struct bytes text)
{
    if (r->call.size == 0)
        request_send(r, &(struct reply){REPLY_XATTR_SIZE, .number = text.len});
    else if (text.len > r->call.size)
        request_reply(r, -ERANGE);
    else
        request_reply_bytes(r, text);
}

static void reply_number(struct request *r, uint64_t number)
{
    g_autofree char *text = g_strdup_printf("%" PRIu64, number);

    reply_text(r, bytes_of_text(text));
}

static void on_owner(struct request *r, const struct coord_answer *answer)
{
    g_autofree char *text = g_strdup_printf("session=%" PRIu64 " host=%.*s",
                                            r->file->node->stat.owner, (int)answer->text.len,
                                            answer->text.at ? (const char *)answer->text.at : "");

    reply_text(r, bytes_of_text(text));
}

static void on_text(struct request *r, const struct coord_answer *answer)
{
    reply_text(r, answer->text);
}

static void on_quota(struct request *r, const struct coord_answer *answer)
{
    reply_number(r, strcmp(r->call.name, PREFIX "used") == 0 ? answer->used_bytes
                                                             : answer->quota_bytes);
}

static void on_holders(struct request *r, const struct coord_answer *answer)
{
    uint64_t newest = 0;

    for (uint32_t i = 0; i < answer->lock_count; i++)
        newest = MAX(newest, answer->locks[i].fence);
    if (newest == 0)
        request_reply(r, -ENODATA);
    else
        reply_number(r, newest);
}

/* The fence of the lock that the caller works under, or else of any on this host. A lost lock keeps
 * its fence, so that its holder can never pass for its successor. */
static uint64_t local_fence(const struct request *r)
{
    const struct lock *own =
        lock_over(&r->file->locks, r->mount->cluster.host, r->call.caller.thread);
    uint64_t oldest_lost = 0, newest = 0;

    if (own)
        return own->fence;
    for (const GList *link = r->file->locks.head; link; link = link->next) {
        const struct lock *lock = link->data;

        if (lock->is_lost && (oldest_lost == 0 || lock->fence < oldest_lost))
            oldest_lost = lock->fence;
        if (lock->held->len > 0)
            newest = MAX(newest, lock->fence);
    }
    return oldest_lost ? oldest_lost : newest;
}

/* The servers shorten a ZooKeeper client's name that no file can have, and mark it with a tilde. */
static void reply_name(struct request *r)
{
    const char *name = r->file->node->name;

    if (name && strchr(name, '~'))
        request_query(r, (struct coord_query){.kind = COORD_QUERY_NAME}, on_text);
    else
        reply_text(r, bytes_of_text(name ? name : ""));
}

static void reply_field(struct request *r, const char *field)
{
    const struct coord_stat *stat = &r->file->node->stat;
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
        request_query(r, (struct coord_query){.kind = COORD_QUERY_OWNER}, on_owner);
    else if (strcmp(field, "ttl_ms") == 0 && stat->ttl_ms != 0)
        reply_number(r, stat->ttl_ms);
    else if (strcmp(field, "name") == 0)
        reply_name(r);
    else if (strcmp(field, "lock") == 0)
        request_query(r, (struct coord_query){.kind = COORD_QUERY_LOCK}, on_text);
    else if ((strcmp(field, "quota") == 0 || strcmp(field, "used") == 0) &&
             stat->kind == COORD_DIRECTORY)
        request_query(r, (struct coord_query){.kind = COORD_QUERY_QUOTA}, on_quota);
    else if (strcmp(field, "fence") != 0)
        request_reply(r, -ENODATA);
    else if (local_fence(r) != 0)
        reply_number(r, local_fence(r));
    else
        request_query(r, (struct coord_query){.kind = COORD_QUERY_LOCK}, on_holders);
}

void call_getxattr(struct request *r)
{
    if (!g_str_has_prefix(r->call.name, PREFIX) || r->file->role > ROLE_DATA)
        request_reply(r, -ENODATA);
    else if (request_may_read(r))
        reply_field(r, r->call.name + strlen(PREFIX));
}
