/* holds.c: keeps a file's pages at one version while new readers may be using them (P1). */
#include "fs/mount/paging/private.h"

void paging_hold(struct inode *inode, struct hold *hold)
{
    struct paging *p = &inode->paging;

    if (p->holds.length == 0)
        value_assign(&p->value, inode->node->value);
    *hold = (struct hold){.link.data = hold, .until_ms = clock_now_ms() + PAGING_HOLD_MS};
    g_queue_push_tail_link(&p->holds, &hold->link);
}

void paging_unhold(struct inode *inode, struct hold *hold)
{
    if (!hold->link.data)
        return;
    g_queue_unlink(&inode->paging.holds, &hold->link);
    hold->link.data = NULL;
    if (inode->paging.holds.length == 0) {
        value_assign(&inode->paging.value, NULL);
        inode->mount->recheck = true;
    }
}

int64_t held_until(struct inode *inode)
{
    GQueue *holds = &inode->paging.holds;

    for (struct hold *first;
         (first = g_queue_peek_head(holds)) && first->until_ms <= clock_now_ms();)
        paging_unhold(inode, first);
    return holds->tail ? ((struct hold *)holds->tail->data)->until_ms : 0;
}

bool is_behind(struct inode *inode)
{
    const struct paging *p = &inode->paging;

    return held_until(inode) && (p->value != inode->node->value || !node_has_value(inode->node) ||
                                 p->size != inode->node->stat.size);
}

bool must_queue(struct inode *inode)
{
    return is_behind(inode) || (inode->paging.writer_waits && held_until(inode));
}

bool paging_may_resize(struct request *r)
{
    struct inode *inode = r->inode;

    if (r->handle)
        paging_unhold(inode, &r->handle->hold);
    int64_t until_ms = held_until(inode);
    inode->paging.writer_waits = until_ms != 0;
    if (until_ms)
        request_wait_until(r, until_ms);
    return until_ms == 0;
}

bool paging_read(struct request *r, struct bytes *bytes)
{
    struct inode *inode = r->inode;
    struct paging *p = &inode->paging;

    if (!held_until(inode)) {
        if (!request_await(r, mirror_fetch(&r->mount->mirror, inode->node)))
            return false;
        catch_up(inode);
        paging_hold(inode, &r->handle->hold);
    } else if (!r->handle->hold.link.data && !must_queue(inode)) {
        paging_hold(inode, &r->handle->hold);
    }
    *bytes = value_slice(p->value, r->offset, MIN(r->size, p->size - MIN(p->size, r->offset)));
    return true;
}
