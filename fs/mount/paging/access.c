/* access.c: the mode and owner, which the kernel checks from its own inode. The replies that can
 * cost it the right size (sizes.c) can cost it these too, and writes and drops could void every
 * reply. So after a change the first lookup begins a *check*: all that could void a reply waits,
 * until the kernel has taken one that carries the change. */
#include "fs/mount/paging/private.h"

bool is_checking_access(const struct inode *inode)
{
    return inode->paging.access.checking && clock_now_ms() < inode->paging.access.taken_ms;
}

void tell_access(struct inode *inode)
{
    const struct coord_stat *stat = &inode->node->stat;
    struct paging *p = &inode->paging;

    if (stat->mode == p->access.mode && stat->uid == p->access.uid && stat->gid == p->access.gid)
        return;
    p->access.mode = stat->mode;
    p->access.uid = stat->uid;
    p->access.gid = stat->gid;
    p->access.checking = is_checking_access(inode);
    if (p->number != 0)
        p->access.taken_ms = clock_now_ms() + LATE_MS_MAX;
    for (const GList *link = p->overriders.head; link; link = link->next) {
        struct thread *thread = link->data;

        thread->override.has_old_access = thread->override.how != OVERRIDE_AT_LEAST;
        thread->override.has_new_access = false;
    }
}

bool paging_await_access(struct request *r, struct inode *inode)
{
    tell_access(inode);
    end_past_overrides(inode);
    inode->paging.access.checking = !inode_is_directory(inode);
    for (const GList *link = inode->paging.overriders.head; link; link = link->next) {
        const struct thread *thread = link->data;

        if (thread->override.has_old_access || is_checking_access(inode)) {
            request_wait_until(r, clock_now_ms() + CONTEST_CHECK_MS);
            return false;
        }
    }
    if (is_checking_access(inode) && inode->paging.cached)
        drop_attributes(inode); /* So that no change needs a drop during the check. */
    return true;
}

bool await_access_check(struct request *r)
{
    end_past_overrides(r->inode);
    if (!is_checking_access(r->inode))
        return true;
    request_wait_until(r, clock_now_ms() + CONTEST_CHECK_MS);
    return false;
}

bool paging_may_write(struct request *r)
{
    return await_access_check(r) && paging_may_resize(r);
}
