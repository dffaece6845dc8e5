/* access.c: the mode and owner, which the kernel checks from its own inode. The replies that can
 * cost it the right size (sizes.c) can cost it these too. */
#include "fs/mount/paging/private.h"

void tell_access(struct inode *inode)
{
    const struct coord_stat *stat = &inode->node->stat;
    struct paging *p = &inode->paging;

    if (stat->mode == p->access.mode && stat->uid == p->access.uid && stat->gid == p->access.gid)
        return;
    p->access.mode = stat->mode;
    p->access.uid = stat->uid;
    p->access.gid = stat->gid;
    if (p->number != 0)
        p->access.taken_ms = clock_now_ms() + LATE_MS_MAX;
    for (const GList *link = p->overriders.head; link; link = link->next) {
        struct thread *thread = link->data;

        thread->override.has_old_access = thread->override.how != OVERRIDE_AT_LEAST;
    }
}

bool paging_await_access(struct request *r, struct inode *inode)
{
    tell_access(inode);
    for (const GList *link = inode->paging.overriders.head; link; link = link->next) {
        const struct thread *thread = link->data;

        if (thread->override.has_old_access && !has_surely_run(thread)) {
            request_wait_until(r, clock_now_ms() + CONTEST_CHECK_MS);
            return false;
        }
    }
    return true;
}
