/* room.c: asks the server what the host's key and the directories' quotas allow a writer, so that
 * open() and write() can refuse what a publication could not. A mount with every right, in a tree
 * without such quotas, asks nothing. Hosts do not know of each other's drafts, so together they can
 * pass a quota by as much as they have open. */
#include "fs/mount/calls/steps.h"

static void on_room(struct request *r, const struct coord_answer *answer)
{
    r->room = (struct room){.is_known = true,
                            .is_read_only = answer->is_read_only,
                            .directory = answer->node.stat.id,
                            .quota_bytes = answer->quota_bytes,
                            .used_bytes = answer->used_bytes};
    r->step(r);
}

bool await_room(struct request *r, uint64_t node)
{
    if (r->room.is_known)
        return true;
    request_query(r, (struct coord_query){.kind = COORD_QUERY_ROOM, .at = node}, on_room);
    return false;
}

/* A new file's node is not there yet. */
static uint64_t node_to_ask_about(const struct file *file)
{
    return (file->birth ? file->birth->creation.dir : file)->node->stat.id;
}

bool room_lets_open(struct request *r, const struct file *file)
{
    const struct coord_status *status = cluster_status(&r->mount->cluster);

    if (file->node->removed || (!status->key.is_limited && status->directory_quotas == 0))
        return true;
    if (!await_room(r, node_to_ask_about(file)))
        return false;
    if (!r->room.is_read_only)
        return true;
    request_reply(r, -EACCES);
    return false;
}

/* What this host's other drafts will add to the directory. */
static uint64_t promised_bytes(const struct drafts *drafts, const struct draft *own)
{
    uint64_t bytes = 0;

    for (const GList *link = drafts->all.head; link; link = link->next) {
        const struct draft *draft = link->data;

        if (draft != own && draft->quota_directory == own->quota_directory &&
            draft_is_dirty(draft) && draft->value)
            bytes += quota_growth(draft->inode->file, draft->value->bytes.len);
    }
    return bytes;
}

bool room_lets_grow(struct request *r, struct draft *draft, size_t size)
{
    uint64_t more = quota_growth(r->file, size);

    if (draft->quota_directory == 0 || more == 0)
        return true;
    if (!await_room(r, node_to_ask_about(r->file)))
        return false;
    draft->quota_directory = r->room.directory;
    if (r->room.quota_bytes == 0 ||
        r->room.used_bytes + promised_bytes(draft->drafts, draft) + more <= r->room.quota_bytes)
        return true;
    request_reply(r, -EDQUOT);
    return false;
}
