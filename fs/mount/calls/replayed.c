/* replayed.c: answers the replay helper's calls from its script, and commits nothing. */
#include "fs/mount/calls/steps.h"

/* The kernel takes the attributes in all but a lookup's reply whatever has happened meanwhile, so
 * it must not keep those. */
static struct reply reply_about(const struct request *r, enum reply_kind kind, struct inode *inode)
{
    bool may_be_kept = r->call.kind == CALL_LOOKUP || r->call.kind == CALL_GETATTR;

    /* The kernel may have the new size already, and after a drop it ignores the old one. */
    if (inode->advance)
        inode_drop_attributes(inode);
    inode->lookups += kind == REPLY_ENTRY || kind == REPLY_CREATED;
    note_inode(inode);
    return (struct reply){kind,
                          .inode = inode->id,
                          .attributes = inode_stat(inode),
                          .is_cacheable = may_be_kept && attributes_are_cacheable(r, inode),
                          .open.keeps_pages = true,
                          .open.reads_pages = true};
}

void call_from_helper(struct request *r)
{
    struct player *player = &r->mount->player;
    enum reply_kind kind = REPLY_STATUS;
    struct inode *inode = r->inode;

    switch (r->call.kind) {
    case CALL_LOOKUP:
        inode = player_find(player, r->inode, r->call.name);
        kind = REPLY_ENTRY;
        break;
    case CALL_MAKE:
    case CALL_CREATE:
        inode = player_commit(player);
        kind = r->call.kind == CALL_MAKE ? REPLY_ENTRY : REPLY_CREATED;
        break;
    case CALL_OPEN: /* The helper opens one directory, the root, when it starts. */
        inode = S_ISDIR(file_mode(r->file)) ? inode : player_commit(player);
        kind = REPLY_OPENED;
        break;
    case CALL_REMOVE:
    case CALL_RENAME:
        inode = player_commit(player);
        break;
    case CALL_SETATTR:
        player_commit(player);
        kind = REPLY_ATTRIBUTES;
        break;
    case CALL_GETATTR:
        kind = REPLY_ATTRIBUTES;
        break;
    case CALL_FLUSH:
    case CALL_RELEASE:
        break;
    default:
        inode = NULL;
    }
    struct reply reply = inode ? reply_about(r, kind, inode) : (struct reply){.error = -ENOENT};
    request_send(r, &reply);
}
